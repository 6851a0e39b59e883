"""Interactive views for the notebooks. Each wraps an ordinary plot function."""

from combemb_lib.widgets.live import LiveCurves
from combemb_lib.widgets.reviewer import ClusterReviewer
from combemb_lib.widgets.search import search_explorer

__all__ = ["ClusterReviewer", "LiveCurves", "search_explorer"]
