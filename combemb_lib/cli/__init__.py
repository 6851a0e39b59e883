"""The command, running notebooks, and their parameters."""
