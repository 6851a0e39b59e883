"""Measurements that look inside a model. They use the hidden labels, so they explain a run and never steer one."""

from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from combemb_lib.datasets import Dataset, Split
from combemb_lib.datasets.augment import as_float, default_augment
from combemb_lib.experiments.config import Config
from combemb_lib.experiments.controls import Uncompressed
from combemb_lib.training import seeded


def load_single_label(config: Config) -> tuple[Dataset, Split]:
    """`config.load()`, for a lesson that sorts or marks each image by its one class."""
    data, split = config.load()
    if data.labels.ndim != 1:
        raise ValueError(f"This lesson needs one label per image, and {data.name} has several. Try notebook 06.")
    if not len(split.query):
        raise ValueError(f"The split of {data.name} has no queries. It needs a novel class with two images or more.")
    return data, split


def ordinary_classifier(data: Dataset, split: Split, device: str = "auto") -> np.ndarray:
    """(N, S) probabilities of the seen classes, from a logistic regression on the labelled rows' pixels or features."""
    features = Uncompressed(device=device).fit(data.inputs[split.labelled]).transform(data.inputs)
    width = min(64, len(split.labelled), features.shape[1])
    classifier = make_pipeline(PCA(width, random_state=0), Normalizer(), LogisticRegression(C=30, max_iter=500))
    return classifier.fit(features[split.labelled], data.labels[split.labelled]).predict_proba(features)


def prediction_snapshot(data: Dataset, split: Split, probabilities: np.ndarray) -> dict[str, Any]:
    """`counts` (C, S): how many unlabelled images of each class a classifier gives to each seen class."""
    rows = split.unlabelled[data.labels[split.unlabelled] >= 0]
    counts = np.zeros((len(data.class_names), len(split.seen)), np.int64)
    np.add.at(counts, (data.labels[rows], probabilities[rows].argmax(axis=1)), 1)
    return {"class_names": data.class_names, "seen": split.seen, "novel": split.novel, "counts": counts}


def augmented(inputs: Any, seed: int) -> np.ndarray:
    """A random view of each image or feature vector, as training makes by default, in the form of the inputs."""
    items = np.array(inputs)
    centre = items.mean(axis=0) if items.ndim == 2 else 0  # training centres features before it drops any
    with seeded(seed, torch.device("cpu")):
        view = default_augment(items.shape[1:])(as_float(torch.from_numpy(items - centre)))
    return view.numpy() + centre if items.ndim == 2 else (255 * view).round().byte().permute(0, 2, 3, 1).numpy()


def class_codewords(digits: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(C, M): for each of `classes`, set by set, the commonest of its rows' (N, M) digits. Takes multi-label too."""
    members = labels.T[classes] > 0 if labels.ndim == 2 else labels == classes[:, None]
    return np.array([[np.bincount(column, minlength=1).argmax() for column in digits[rows].T] for rows in members])


def examples(labels: np.ndarray, rows: np.ndarray, classes: np.ndarray, count: int = 1) -> list[np.ndarray]:
    """For each of `classes` that has any, its first `count` rows among `rows`."""
    found = [rows[labels[rows] == label][:count] for label in classes]
    return [each for each in found if len(each)]


def codeword_similarity(codewords: np.ndarray) -> np.ndarray:
    """(C, C) counts of the digits that two classes share, from (C, M) codewords."""
    return (codewords[:, None] == codewords[None]).sum(axis=-1)


def nearest_classes(similarity: np.ndarray, row: int, count: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """The `count` other classes most like class `row`, best first, and the rest that tie with the last of them."""
    others = np.delete(np.arange(len(similarity)), row)
    ranked = others[np.argsort(-similarity[row, others], kind="stable")]
    nearest, rest = ranked[:count], ranked[count:]
    return nearest, rest[similarity[row, rest] == similarity[row, nearest[-1]]]


def neighbour_labels(points: np.ndarray, labels: np.ndarray, count: int = 10) -> np.ndarray:
    """(N, count) labels of each row's nearest other rows among the (N, d) `points`."""
    neighbours = NearestNeighbors(n_neighbors=min(count, len(points) - 1)).fit(points)
    return labels[neighbours.kneighbors(return_distance=False)]


def pair_quality(similarity: np.ndarray, labels: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall, at each threshold, of "similar enough" as a guess of "same class".

    similarity: (B, B). labels: (B,). A row is not paired with itself. Precision is NaN where no pair is chosen.
    """
    distinct = ~np.eye(len(labels), dtype=bool)
    same = (labels[:, None] == labels)[distinct]
    chosen, right = (
        len(values) - np.searchsorted(np.sort(values), thresholds)
        for values in (similarity[distinct], similarity[distinct][same])
    )
    with np.errstate(invalid="ignore"):
        return right / chosen, right / same.sum()
