"""Interactive views for the notebooks. Each wraps an ordinary plot function."""

from combemb_lib.widgets.live import LiveCurves
from combemb_lib.widgets.search import search_explorer

__all__ = ["LiveCurves", "search_explorer"]
