"""The published studies, which make `data/results/`."""

from combemb_lib.studies.classifier import ordinary_classifier, prediction_snapshot
from combemb_lib.studies.discovery import DISCOVERY_ROWS, comparison
from combemb_lib.studies.plus import PLUS_ROWS
from combemb_lib.studies.reported import REPORTED_TABLE_1, REPORTED_TABLE_2
from combemb_lib.studies.retrieval import (
    CONTROL_ROWS,
    LOSS_ROWS,
    METHOD_ROWS,
    TABLE_1_ROWS,
    TABLE_2_ROWS,
    measure,
    select,
    study,
)
from combemb_lib.studies.snapshots import codeword_snapshot, tsne_snapshot
from combemb_lib.studies.timings import load_timings, timing_table

__all__ = [
    "CONTROL_ROWS",
    "DISCOVERY_ROWS",
    "LOSS_ROWS",
    "METHOD_ROWS",
    "PLUS_ROWS",
    "REPORTED_TABLE_1",
    "REPORTED_TABLE_2",
    "TABLE_1_ROWS",
    "TABLE_2_ROWS",
    "codeword_snapshot",
    "comparison",
    "load_timings",
    "measure",
    "ordinary_classifier",
    "prediction_snapshot",
    "select",
    "study",
    "timing_table",
    "tsne_snapshot",
]
