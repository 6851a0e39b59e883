"""Figures at print size. A plot function takes results and returns its figure; it neither trains nor saves."""

from combemb_lib.plots.style import COLUMN, PAGE, paper_style, save_figure, subplots

__all__ = ["COLUMN", "PAGE", "paper_style", "save_figure", "subplots"]
