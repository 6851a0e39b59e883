"""What an ordinary classifier makes of novel classes."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from combemb_lib.baselines.controls import Uncompressed
from combemb_lib.datasets import Dataset, Split


def ordinary_classifier(data: Dataset, split: Split, device: str = "auto", backbone: Any = "auto") -> np.ndarray:
    """(N, S) probabilities of the seen classes, from a logistic regression on the labelled rows' pixels or features."""
    features = Uncompressed(backbone=backbone, device=device).fit(data.inputs[split.labelled]).transform(data.inputs)
    width = min(64, len(split.labelled), features.shape[1])
    classifier = make_pipeline(PCA(width, random_state=0), Normalizer(), LogisticRegression(alpha=1 / 30, max_iter=500))
    return classifier.fit(features[split.labelled], data.labels[split.labelled]).predict_proba(features)


def prediction_snapshot(data: Dataset, split: Split, probabilities: np.ndarray) -> dict[str, Any]:
    """`counts` (C, S): how many unlabelled images of each class a classifier gives to each seen class."""
    rows = split.unlabelled[data.labels[split.unlabelled] >= 0]
    counts = np.zeros((len(data.class_names), len(split.seen)), np.int64)
    np.add.at(counts, (data.labels[rows], probabilities[rows].argmax(axis=1)), 1)
    return {"class_names": data.class_names, "seen": split.seen, "novel": split.novel, "counts": counts}
