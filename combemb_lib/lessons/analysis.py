"""Measurements that look inside a model. They use the hidden labels, so they explain a run and never steer one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestNeighbors

from combemb_lib.datasets import Dataset, Split
from combemb_lib.experiments.config import Config


def load_single_label(config: Config) -> tuple[Dataset, Split]:
    """`config.load()`, for a lesson that sorts or marks each image by its one class."""
    data, split = config.load()
    if data.labels.ndim != 1:
        raise ValueError(f"This lesson needs one label per image, and {data.name} has several. Try notebook 06.")
    if not len(split.query):
        raise ValueError(f"The split of {data.name} has no queries. It needs a novel class with two images or more.")
    return data, split


def examples(labels: np.ndarray, rows: np.ndarray, classes: np.ndarray, count: int = 1) -> list[np.ndarray]:
    """For each of `classes` that has any, its first `count` rows among `rows`."""
    found = [rows[labels[rows] == label][:count] for label in classes]
    return [each for each in found if len(each)]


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


def where_novel_classes_go(snapshot: Mapping[str, Any], count: int = 6) -> str:
    """For the first novel classes of a `prediction_snapshot`, the seen class that takes most of their images."""
    names, lines = snapshot["class_names"], []
    for label in snapshot["novel"][:count]:
        counts = snapshot["counts"][label]
        taker = names[snapshot["seen"][counts.argmax()]]
        lines.append(f"{names[label]}: {counts.max() / max(counts.sum(), 1):.0%} are called {taker}")
    return "\n".join(lines)


def pair_cosines(vectors: np.ndarray) -> np.ndarray:
    """The cosine of each two rows, in the order of `np.triu_indices`."""
    return 1 - pdist(vectors, "cosine")


def closest_classes(embeddings: np.ndarray, names: Sequence[str], count: int = 4) -> str:
    """The pairs of classes whose rows of the (S, width) `embeddings` are closest."""
    cosines, (first, second) = pair_cosines(embeddings), np.triu_indices(len(names), 1)
    closest = np.argsort(-cosines)[:count]
    return "\n".join(f"{names[first[pair]]} and {names[second[pair]]}: cosine {cosines[pair]:+.2f}" for pair in closest)
