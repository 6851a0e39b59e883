"""Measurements that look inside a model. They use the hidden labels, so they explain a run and never steer one."""

from typing import Any

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors

from combemb_lib.datasets import Dataset, Split
from combemb_lib.devices import seeded
from combemb_lib.experiments.config import Config
from combemb_lib.training.augment import as_float, default_augment


def load_single_label(config: Config) -> tuple[Dataset, Split]:
    """`config.load()`, for a lesson that sorts or marks each image by its one class."""
    data, split = config.load()
    if data.labels.ndim != 1:
        raise ValueError(f"This lesson needs one label per image, and {data.name} has several. Try notebook 06.")
    if not len(split.query):
        raise ValueError(f"The split of {data.name} has no queries. It needs a novel class with two images or more.")
    return data, split


def augmented(inputs: Any, seed: int) -> np.ndarray:
    """A random view of each image or feature vector, as training makes by default, in the form of the inputs."""
    items = np.array(inputs)
    centre = items.mean(axis=0) if items.ndim == 2 else 0  # training centres features before it drops any
    with seeded(seed, torch.device("cpu")):
        view = default_augment(items.shape[1:])(as_float(torch.from_numpy(items - centre)))
    return view.numpy() + centre if items.ndim == 2 else (255 * view).round().byte().permute(0, 2, 3, 1).numpy()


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
