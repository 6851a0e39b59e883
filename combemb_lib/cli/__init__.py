"""The command, running notebooks, and their parameters."""

from combemb_lib.cli.parameters import Parameters

__all__ = ["Parameters"]
