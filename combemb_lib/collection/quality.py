"""How well a collection's unnamed classes are likely to come out, judged without knowing them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from combemb_lib.checks import check_number
from combemb_lib.datasets import Dataset
from combemb_lib.datasets.splits import hide_seen_classes
from combemb_lib.experiments.scoring import grouping_scores, retrieval_scores
from combemb_lib.methods import CodeMethod


def estimate_quality(model: CodeMethod, data: Dataset, repeats: int = 3, seed: int = 0) -> pd.DataFrame:
    """Hide a quarter of the labelled classes, train afresh, and see how they come back. A row for each repeat.

    As in a real round, the unlabelled images take part and the number of classes is estimated. Only images whose
    labels are known are scored: the search for hidden classes (mAP), and the share of images put in the right group.
    """
    check_number("repeats", repeats, 1, whole=True)
    rows = []
    for repeat in range(repeats):
        known = hide_seen_classes(data.labels, seed + repeat)
        whole = replace(known, unlabelled=np.union1d(known.unlabelled, np.flatnonzero(data.labels < 0)))
        fitted = clone(model).fit(data.inputs[whole.train], whole.training_labels(data.labels))
        search = retrieval_scores(fitted, data.inputs, data.labels, known)[0]
        groups = grouping_scores(fitted, data.inputs, data.labels, whole)[0]
        rows.append(
            {
                "hidden classes": ", ".join(data.class_names[each] for each in known.novel),
                "queries": len(known.query),
                "search mAP": search["map"],
                "hidden grouped right": groups["novel"],
                "others grouped right": groups["seen"],
            }
        )
    return pd.DataFrame(rows).rename_axis("repeat")
