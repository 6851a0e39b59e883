"""Packed codes, exact search and tie-aware scores. Arrays in, arrays out: no method is imported here."""

from .codes import pack_codes, unpack_codes
from .index import Index, load_index
from .metrics import RetrievalScores, evaluate_codes, evaluate_scores, mean_average_precision

__all__ = [
    "Index",
    "RetrievalScores",
    "evaluate_codes",
    "evaluate_scores",
    "load_index",
    "mean_average_precision",
    "pack_codes",
    "unpack_codes",
]
