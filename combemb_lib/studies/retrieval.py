"""The supplement's retrieval studies as lists of runs, and `measure`, which makes the published results."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from combemb_lib.checks import check_choice
from combemb_lib.datasets import Dataset
from combemb_lib.experiments.config import Config, grid
from combemb_lib.experiments.presets import PRESETS, paper_preset
from combemb_lib.experiments.results import publish, publish_arrays
from combemb_lib.experiments.runs import run
from combemb_lib.experiments.sweeps import sweep
from combemb_lib.studies.classifier import ordinary_classifier, prediction_snapshot
from combemb_lib.studies.discovery import DISCOVERY_ROWS
from combemb_lib.studies.plus import CONDITIONS, PLUS_ROWS, STRESS_ROWS, under_condition
from combemb_lib.studies.snapshots import codeword_snapshot, tsne_snapshot

Rows = dict[str, dict[str, Any]]  # a row's label -> how its Config differs from CombEmb's

CONTROL_ROWS: Rows = {
    "Chance": {"method": "chance"},
    "Uncompressed": {"method": "features"},
    "PQ": {"method": "pq"},
    "PQ, byte pieces": {"method": "pq", "settings": {"piece_bits": 8}},
    "OPQ": {"method": "opq"},
    "ITQ": {"method": "itq"},
    "Cluster id": {"method": "cluster-id"},
}
METHOD_ROWS: Rows = {
    "GPQ": {"method": "gpq"},
    "k-means labels": {"method": "kmeans-labels"},
    "CombEmb": {},
    "CombEmbPlus": {"method": "combemb+"},
}
TABLE_1_ROWS: Rows = {
    "CombEmb": {},
    "O→P": {"settings": {"positives_from": "original"}},
    "C→C": {"settings": {"anchors_from": "combinatorial"}},
    "O→C": {"settings": {"positives_from": "original", "anchors_from": "combinatorial"}},
}
TABLE_2_ROWS: Rows = {"GPQ": {"method": "gpq"}, "Random": {"settings": {"meta_classes": "random"}}, "Clustering": {}}
LOSS_ROWS: Rows = {
    "All three losses": {},
    "No similarity loss": {"settings": {"similarity_weight": 0.0}},
    "No consistency loss": {"settings": {"consistency_weight": 0.0}},
    "No meta-class loss": {"settings": {"meta_weight": 0.0}},
    "Meta-class loss alone": {"settings": {"similarity_weight": 0.0, "consistency_weight": 0.0}},
}
STUDIES = {
    "retrieval": CONTROL_ROWS | METHOD_ROWS,
    "ablations": TABLE_1_ROWS | TABLE_2_ROWS | LOSS_ROWS,
    "discovery": DISCOVERY_ROWS,
    "plus": PLUS_ROWS,
    "stress": STRESS_ROWS,
}
CURVES = ["recall", "precision", "precision_at_k"]


def study(config: Config, rows: Rows, **choices: Iterable[Any]) -> list[Config]:
    """A `grid` of `choices` for each of `rows`, such as `study(config, TABLE_1_ROWS, bits=[12, 24], split=[0, 1])`."""
    lists = {name: list(values) for name, values in choices.items()}
    return [each for label, row in rows.items() for each in grid(config.replace(label=label, **row), **lists)]


def select(runs: pd.DataFrame, labels: Iterable[str]) -> pd.DataFrame:
    """The runs that have one of `labels`, in that order."""
    return pd.concat([runs[runs["label"] == label] for label in labels])


def measure(name: str, config: Config, bits: Sequence[int] = (), labels: Sequence[str] = ()) -> None:
    """Run a study on the three reported splits and publish it, a row of the table at a time.

    name: one of `STUDIES`, or "snapshots" (the data of Figures 1 and 4, on `config`'s split).
    bits: by default the paper's lengths for the data set, and a single one in the studies that are not the paper's.
    labels: the rows to run; by default all.
    """
    check_choice("study", name, [*STUDIES, "snapshots"])
    if name == "snapshots":
        return _publish_snapshots(config)
    for label in labels:
        check_choice("row", label, STUDIES[name])
    data, _ = config.load()
    bases = grid(config.replace(dataset=data), split=[0, 1, 2])
    if name == "stress":
        bases = [under_condition(base, condition) for condition in CONDITIONS for base in bases]
    bits, failures = bits or _usual_bits(name, data), 0
    for label in labels or STUDIES[name]:
        runs = sweep(each for base in bases for each in study(base, {label: STUDIES[name][label]}, bits=bits))
        publish(runs if name == "retrieval" else runs.drop(columns=CURVES, errors="ignore"), name)
        failures += runs["error"].count()
    if failures:
        raise RuntimeError(f"{failures} runs failed; the others are published.")


def _usual_bits(name: str, data: Dataset) -> Sequence[int]:
    if name in ("retrieval", "ablations"):
        return PRESETS[paper_preset(data.name)].bit_lengths
    return [48 if name == "discovery" and len(data.class_names) > 10 else 24]


def _publish_snapshots(config: Config) -> None:
    result = run(config)
    dataset = result.data.name
    publish_arrays(f"codewords-{dataset}", codeword_snapshot(result))
    if len(result.data.class_names) <= 20:  # with more classes, these two pictures cannot be read
        classifier = ordinary_classifier(result.data, result.split)
        publish_arrays(f"classifier-{dataset}", prediction_snapshot(result.data, result.split, classifier))
        rivals = {"GPQ": run(config.replace(method="gpq")), "k-means": run(config.replace(method="kmeans-labels"))}
        publish_arrays(f"tsne-{dataset}", tsne_snapshot(rivals | {"CombEmb": result}, n_points=3000))
