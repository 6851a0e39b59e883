"""The methods that CombEmb is compared with, one a file."""
