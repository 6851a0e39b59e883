"""How tables and figures print the names of data sets, scores and columns."""

from typing import Any

import pandas as pd

DATASETS = {
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "cub": "CUB-200",
    "cub100": "CUB-100",
    "fashion-mnist": "Fashion-MNIST",
    "nus-wide": "NUS-WIDE",
    "plankton": "Plankton",
    "tiny-imagenet": "Tiny-ImageNet",
}
SCORES = {
    "map": "mAP",
    "balanced_map": "class-balanced mAP",
    "seen_map": "seen-class mAP",
    "precision_at_100": "Precision@100",
    "balanced_all": "all, class-balanced",
    "balanced_seen": "seen, class-balanced",
    "balanced_novel": "novel, class-balanced",
    "nmi": "NMI",
    "ari": "ARI",
}


def heading(column: str, value: Any) -> str:
    """One value of a column, such as "24 bits"."""
    if column == "bits":
        return "no codes" if pd.isna(value) else f"{int(value)} bits"
    if column == "count_given":
        return "true count" if value else "estimated count"
    if column == "score":
        return SCORES.get(value, value)
    if column == "dataset" and (benchmark := DATASETS.get(value.removesuffix("-features"))):
        return benchmark + " features" * value.endswith("-features")
    return value if isinstance(value, str) else f"{column} {value}"
