"""The comparison of discovery methods."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from combemb_lib.experiments import Config, named_rows
from combemb_lib.experiments.discovery_recipes import CANDIDATES
from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.rows import find_row
from combemb_lib.studies.base import Study, Tables, study

_CONTROLS = ["kmeans", "ss-kmeans", "Refined k-means"]
_OURS = ["combemb", "CombEmb, count estimated", "combemb+", "CombEmbPlus, count estimated"]
_NAMES = [*_CONTROLS, "Refined k-means, count estimated", *CANDIDATES, *_OURS]
DISCOVERY_ROWS = {label: {"task": "discovery", **row} for label, row in named_rows(_NAMES).items()}


def comparison(config: Config, methods: Sequence[Any], baseline_steps: int, splits: Sequence[Any]) -> list[Config]:
    """The three k-means controls and `methods`, each at its own schedule.

    `baseline_steps`, unless 0, shortens the built-in rivals, whose labels then say so.
    """
    rows = {}
    for label, row in (named_rows(_CONTROLS) | named_rows(methods)).items():
        if baseline_steps and find_row(row["method"]).method.name in CANDIDATES:
            label = f"{label}, {baseline_steps} steps"
            row = row | {"settings": {**row.get("settings", {}), "steps": baseline_steps}}
        rows[label] = row
    return study(config.replace(task="discovery"), rows, split=splits)


def _tables() -> Tables:
    runs = DISCOVERY.load()
    cells = runs.groupby(["label", runs["dataset"].map(lambda name: heading("dataset", name))], sort=False)
    means = cells[["all", "seen", "novel"]].mean()
    accuracy = means.apply(lambda cell: f"{cell['all']:.3f} / {cell['seen']:.2f} / {cell['novel']:.2f}", axis=1)
    counts = cells["n_classes"].agg(lambda found: ", ".join(f"{count:.0f}" for count in found))
    return {
        "discovery": _by_row(accuracy),
        "discovery-counts": _by_row(counts[counts.index.get_level_values("label").str.contains("estimated")]),
    }


def _by_row(cells: pd.Series) -> pd.DataFrame:
    wide = cells.unstack(fill_value="")
    return wide.loc[[label for label in DISCOVERY_ROWS if label in wide.index]].rename_axis(None)


DISCOVERY = Study("discovery", DISCOVERY_ROWS, _tables, bits=lambda data: [48 if len(data.class_names) > 10 else 24])
