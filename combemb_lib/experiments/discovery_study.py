"""How the discovery baselines' defaults were chosen."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from combemb_lib.experiments.config import Config
from combemb_lib.experiments.discovery_recipes import CANDIDATES
from combemb_lib.experiments.tuning import choose_settings
from combemb_lib.methods import METHODS


def tune_baseline(method: str, datasets: Sequence[Any]) -> pd.DataFrame:
    """The accuracy of each of a method's `CANDIDATES` (rows, best first) on each data set and on average.

    It reads only labelled rows of the first reported split, and hides a quarter of their classes.
    """
    scores = {}
    for dataset in datasets:
        data, split = Config(dataset=dataset).load()
        X, y = data.inputs[split.labelled], data.labels[split.labelled]
        _, tried = choose_settings(METHODS[method](), X, y, CANDIDATES[method], repeats=1, task="discovery")
        scores[data.name] = tried.set_index(tried["settings"].map(str))["all"]
    return pd.DataFrame(scores).assign(mean=lambda frame: frame.mean(axis=1)).sort_values("mean", ascending=False)
