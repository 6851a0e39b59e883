"""CombEmbPlus's ablation, and the hard conditions under which it is compared with PQ."""

from dataclasses import replace
from typing import Any

import numpy as np

from combemb_lib.checks import check_choice
from combemb_lib.datasets import Split
from combemb_lib.experiments.config import Config

PLUS_ROWS: dict[str, dict[str, Any]] = {
    label: {"method": "combemb+", "settings": settings}
    for label, settings in {
        "CombEmbPlus": {},
        "No learned metric": {"use_metric": False},
        "No neighbours": {"n_neighbours": 0},
        "No clusterings": {"n_clusterings": 0},
        "No labels": {"use_labels": False},
    }.items()
}
STRESS_ROWS: dict[str, dict[str, Any]] = {
    "PQ": {"method": "pq"},
    "PQ, byte pieces": {"method": "pq", "settings": {"piece_bits": 8}},
    "CombEmbPlus": {"method": "combemb+"},
}
CONDITIONS = ("20 a class", "5% labelled", "tenfold sizes", "3 seen classes", "duplicates")
_LARGEST_CLASS = 100  # training images; every condition starts from at most this many


def under_condition(config: Config, condition: str) -> Config:
    """`config` with its training rows changed by one of `CONDITIONS`. The queries stay."""
    check_choice("condition", condition, CONDITIONS)
    (data, split), rng = config.load(), np.random.default_rng(config.seed)
    labels, sizes = data.labels, np.full(len(data.class_names), 20 if condition == "20 a class" else _LARGEST_CLASS)
    if condition == "tenfold sizes":
        largest = min(_LARGEST_CLASS, np.unique(labels[split.train], return_counts=True)[1].min())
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
