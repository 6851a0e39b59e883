"""The comparison of retrieval methods and controls."""

from collections.abc import Sequence

import pandas as pd

from combemb_lib.datasets import Dataset
from combemb_lib.experiments import named_rows, table
from combemb_lib.experiments.presets import PRESETS, paper_preset
from combemb_lib.studies.base import Study, Tables

CONTROL_ROWS = named_rows(
    ["chance", "features", "pq", "PQ, byte pieces", "opq", "PCA, random rotation", "itq", "cluster-id"]
)
METHOD_ROWS = named_rows(["gpq", "kmeans-labels", "combemb", "combemb+"])


def paper_bits(data: Dataset) -> Sequence[int]:
    return PRESETS[paper_preset(data.name)].bit_lengths


def at_fullest_length(runs: pd.DataFrame) -> pd.DataFrame:
    """Each data set's runs at the length that most rows have (24 bits if level), and those without codes."""
    sizes = runs.groupby(["dataset", "bits"])["label"].nunique().rename("rows").reset_index()
    ranked = sizes.assign(usual=sizes["bits"] == 24).sort_values(["rows", "usual"], kind="stable")
    length = runs["dataset"].map(dict(zip(ranked["dataset"], ranked["bits"], strict=True)))
    return runs[runs["bits"].isna() | (runs["bits"] == length)]


def _tables() -> Tables:
    """The mAP of each source under its own name, and "seen"."""
    runs = RETRIEVAL.load()
    by_source = {source: table(part) for source, part in runs.groupby("source")}
    return by_source | {"seen": table(at_fullest_length(runs), "seen_map")}


RETRIEVAL = Study("retrieval", CONTROL_ROWS | METHOD_ROWS, _tables, paper_bits, left_out=())
