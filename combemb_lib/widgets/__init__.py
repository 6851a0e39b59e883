"""Interactive views for the notebooks. Each wraps an ordinary plot function."""
