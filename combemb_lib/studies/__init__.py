"""The published studies, which make `data/results/`."""

from combemb_lib.studies.ablations import (
    ABLATION_CONTROLS,
    LOSS_ROWS,
    TABLE_1_ROWS,
    TABLE_2_ROWS,
    VARIANT_ROWS,
    ablation_rows,
    ablation_tables,
)
from combemb_lib.studies.absent import absent_scores, absent_split, absent_table
from combemb_lib.studies.base import select, study
from combemb_lib.studies.catalogue import STUDIES, measure, published_runs
from combemb_lib.studies.choices import wanted_sources, wanted_splits
from combemb_lib.studies.classifier import ordinary_classifier, prediction_snapshot
from combemb_lib.studies.collections import collection_run, collection_split, collection_table, published_collections
from combemb_lib.studies.discovery import DISCOVERY_ROWS, comparison
from combemb_lib.studies.plus import PLUS_ROWS
from combemb_lib.studies.reported import REPORTED_TABLE_1, REPORTED_TABLE_2
from combemb_lib.studies.retrieval import CONTROL_ROWS, METHOD_ROWS
from combemb_lib.studies.snapshots import codeword_snapshot, published_snapshots, tsne_snapshot
from combemb_lib.studies.sorting import load_sorting, simulate_sorting
from combemb_lib.studies.sources import by_input
from combemb_lib.studies.timings import load_timings, timing_table

__all__ = [
    "ABLATION_CONTROLS",
    "CONTROL_ROWS",
    "DISCOVERY_ROWS",
    "LOSS_ROWS",
    "METHOD_ROWS",
    "PLUS_ROWS",
    "REPORTED_TABLE_1",
    "REPORTED_TABLE_2",
    "STUDIES",
    "TABLE_1_ROWS",
    "TABLE_2_ROWS",
    "VARIANT_ROWS",
    "ablation_rows",
    "ablation_tables",
    "absent_scores",
    "absent_split",
    "absent_table",
    "by_input",
    "codeword_snapshot",
    "collection_run",
    "collection_split",
    "collection_table",
    "comparison",
    "load_sorting",
    "load_timings",
    "measure",
    "ordinary_classifier",
    "prediction_snapshot",
    "published_collections",
    "published_runs",
    "published_snapshots",
    "select",
    "simulate_sorting",
    "study",
    "timing_table",
    "tsne_snapshot",
    "wanted_sources",
    "wanted_splits",
]
