"""Baselines and controls that make codes."""
