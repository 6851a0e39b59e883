"""Choose settings without looking at any novel class: hide some seen classes, and let them play novel ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from combemb_lib.checks import check_choice, check_number
from combemb_lib.datasets import Dataset, Split, load_dataset
from combemb_lib.datasets.splits import hide_seen_classes
from combemb_lib.experiments.scoring import grouping_scores, retrieval_scores
from combemb_lib.framework.base import Method

DECIDING_SCORE = {"retrieval": "map", "discovery": "all"}


def hidden_class_fits(
    model: Method, data: Dataset, repeats: int, seed: int, also_unlabelled: Sequence[int] | np.ndarray = ()
) -> Iterator[tuple[Method, Split]]:
    """For each repeat, a split of the labelled rows that hides a quarter of their classes, and a copy fitted to it.

    The rows `also_unlabelled` join the training, and not the split.
    """
    check_number("repeats", repeats, 1, whole=True)
    for repeat in range(repeats):
        split = hide_seen_classes(data.labels, seed + repeat)
        whole = replace(split, unlabelled=np.r_[split.unlabelled, np.asarray(also_unlabelled, np.int64)])
        yield clone(model).fit(data.inputs[whole.train], whole.training_labels(data.labels)), split


def hidden_class_score(
    model: Method, X: Any, y: Any, repeats: int = 3, seed: int = 0, task: str = "retrieval"
) -> pd.DataFrame:
    """Fit fresh copies of `model` with a quarter of y's classes hidden, and score them: a row for each repeat.

    Only the labelled rows of (X, y) are used, so the scores estimate quality where there is no ground truth.
    """
    check_choice("task", task, DECIDING_SCORE)
    data, rows = load_dataset((X, y)), []
    count = len(data.class_names)
    model = clone(model).set_params(n_classes=count) if "n_classes" in model.get_params() else model
    for fitted, split in hidden_class_fits(model, data, repeats, seed):
        if task == "retrieval":
            rows.append(retrieval_scores(fitted, data.inputs, data.labels, split)[0])
        else:
            rows.append(grouping_scores(fitted, data.inputs, data.labels, split, count)[0])
    return pd.DataFrame(rows).rename_axis("repeat")


def choose_settings(
    model: Method,
    X: Any,
    y: Any,
    candidates: Mapping[str, Sequence] | Sequence[Mapping[str, Any]],
    repeats: int = 3,
    seed: int = 0,
    task: str = "retrieval",
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The candidate with the best `hidden_class_score`, and every candidate's mean scores, best first.

    candidates: a list of settings, or a dict of lists whose every combination is tried. All meet the same splits.
    """
    options = list(ParameterGrid(dict(candidates)) if isinstance(candidates, Mapping) else candidates)
    if not options:
        raise ValueError('There are no candidates. Give some, such as {"learning_rate": [1e-3, 3e-3]}.')
    models = [clone(model).set_params(**option) for option in options]  # a misspelt name fails before any training
    scores = [hidden_class_score(each, X, y, repeats, seed, task) for each in models]
    deciding = DECIDING_SCORE[task]
    summary = pd.DataFrame(
        {"settings": dict(option), **runs.mean(), f"{deciding}_std": runs[deciding].std()}
        for option, runs in zip(options, scores, strict=True)
    )
    summary = summary.iloc[np.argsort(-summary[deciding].to_numpy(), kind="stable")].reset_index(drop=True)
    return summary["settings"][0], summary
