"""Packed codes, exact search and tie-aware scores. Arrays in, arrays out: no method is imported here."""

from combemb_lib.retrieval.codes import pack_codes, unpack_codes
from combemb_lib.retrieval.index import Index
from combemb_lib.retrieval.metrics import RetrievalScores, evaluate_codes, evaluate_scores, mean_average_precision

__all__ = [
    "Index",
    "RetrievalScores",
    "evaluate_codes",
    "evaluate_scores",
    "mean_average_precision",
    "pack_codes",
    "unpack_codes",
]
