"""CombEmbPlus's ablation, and the hard conditions under which it is compared with PQ."""

from dataclasses import replace

import numpy as np

from combemb_lib.checks import check_choice
from combemb_lib.datasets import Split
from combemb_lib.experiments import Config, named_rows, table
from combemb_lib.studies.base import Study, Tables
from combemb_lib.studies.retrieval import RETRIEVAL

PLUS_ROWS = named_rows(["combemb+", "No learned metric", "No neighbours", "No clusterings", "No labels"])
STRESS_ROWS = named_rows(["pq", "PQ, byte pieces", "combemb+"])
CONDITIONS = ("20 a class", "5% labelled", "tenfold sizes", "3 seen classes", "duplicates")
_LARGEST_CLASS = 100  # training images; every condition starts from at most this many


def under_condition(config: Config, condition: str) -> Config:
    """`config` with its training rows changed by one of `CONDITIONS`. The queries stay."""
    check_choice("condition", condition, CONDITIONS)
    (data, split), rng = config.load(), np.random.default_rng(config.seed)
    labels, sizes = data.labels, np.full(len(data.class_names), 20 if condition == "20 a class" else _LARGEST_CLASS)
    if condition == "tenfold sizes":
        largest = min(_LARGEST_CLASS, int(np.unique_counts(labels[split.train]).counts.min()))
        sizes = rng.permutation(np.geomspace(largest / 10, largest, len(sizes)).round().astype(int))
    shuffled = rng.permutation(split.train)
    kept = np.concatenate([shuffled[labels[shuffled] == label][:size] for label, size in enumerate(sizes)])
    labelled = np.intersect1d(split.labelled, kept)
    if condition == "5% labelled":
        labelled = np.sort(rng.permutation(labelled)[: len(kept) // 20])
    elif condition == "3 seen classes":
        labelled = labelled[np.isin(labels[labelled], rng.permutation(split.seen)[:3])]
    unlabelled = np.setdiff1d(kept, labelled)
    if condition == "duplicates":  # a tenth of the unlabelled images appear eleven times
        unlabelled = np.sort(np.append(unlabelled, rng.permutation(unlabelled)[: len(unlabelled) // 10].repeat(10)))
    changed = Split(labelled, unlabelled, split.query, np.unique(labels[labelled]), split.novel)
    return config.replace(dataset=replace(data, name=f"{data.name}: {condition}"), split=changed)


def _plus_tables() -> Tables:
    runs = PLUS.load()
    return {"plus": table(runs[runs["bits"] == 24], columns="dataset")}


def _stress_tables() -> Tables:
    return {"stress": table(STRESS.load().sort_values("dataset", kind="stable"), rows="dataset", columns="label")}


PLUS = Study("plus", PLUS_ROWS, _plus_tables, shares=RETRIEVAL)
STRESS = Study(
    "stress",
    STRESS_ROWS,
    _stress_tables,
    conditions=lambda config: [under_condition(config, condition) for condition in CONDITIONS],
)
