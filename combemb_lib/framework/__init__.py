"""What every method is built on: the base classes, and `METHODS`."""
