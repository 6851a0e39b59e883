"""How well a collection's unnamed classes are likely to come out, judged without knowing them."""

import numpy as np
import pandas as pd

from combemb_lib.datasets import Dataset
from combemb_lib.discovery import correct_by_name
from combemb_lib.experiments.scoring import retrieval_scores
from combemb_lib.experiments.tuning import hidden_class_fits
from combemb_lib.methods import CodeMethod


def estimate_quality(model: CodeMethod, data: Dataset, repeats: int = 3, seed: int = 0) -> pd.DataFrame:
    """Hide a quarter of the labelled classes, train afresh, and see how they come back. A row for each repeat.

    As in a real round, the unlabelled images take part and the number of classes is estimated. Only images whose
    labels are known are scored: the search for hidden classes (mAP), and the share of images put in the right group.
    A hidden image is right only in a new group. "low" and "high" bound a 95% interval.
    """
    pile, rows = np.flatnonzero(data.labels < 0), []
    for fitted, split in hidden_class_fits(model, data, repeats, seed, also_unlabelled=pile):
        search = retrieval_scores(fitted, data.inputs, data.labels, split)[0]["map"]
        scored = np.r_[split.unlabelled, split.query]
        y = np.r_[data.labels[split.labelled], np.full(len(scored) + len(pile), -1)]
        groups = fitted.discover(data.inputs[np.r_[split.labelled, scored, pile]], y)[len(split.labelled) :]
        correct = correct_by_name(data.labels[scored], groups[: len(scored)], split.seen)
        is_hidden = np.isin(data.labels[scored], split.novel)
        rows.append(
            {
                "hidden classes": ", ".join(data.class_names[each] for each in split.novel),
                "queries": len(split.query),
                **_with_interval("search mAP", search, len(split.query)),
                **_with_interval("hidden grouped right", correct[is_hidden].mean(), int(is_hidden.sum())),
                "others grouped right": correct[~is_hidden].mean() if not is_hidden.all() else np.nan,
            }
        )
    return pd.DataFrame(rows).rename_axis("repeat")


def _with_interval(name: str, mean: float, count: int) -> dict[str, float]:
    """Wilson's interval. No score between 0 and 1 varies more than a yes or no with its mean does."""
    pull = 1.96**2 / count
    middle, half = mean + pull / 2, np.sqrt(pull * mean * max(1 - mean, 0) + pull**2 / 4)
    return {name: mean, f"{name}, low": (middle - half) / (1 + pull), f"{name}, high": (middle + half) / (1 + pull)}
