"""Baselines for category discovery."""
