"""`discover`: group partly labelled rows into the seen classes and new ones."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.utils import check_array

from combemb_lib.discovery.count import estimate_class_count
from combemb_lib.discovery.kmeans import nearest_centre, semi_supervised_kmeans, squared_distances
from combemb_lib.discovery.space import Space, checked_rows
from combemb_lib.storage import Storable


@dataclass
class Clusters(Storable):
    """The groups found among N images. Clusters 0..S-1 are the seen classes, and the rest are new."""

    groups: np.ndarray  # (N,) int64
    confidence: np.ndarray  # (N,) float32 in [0, 1]; 1 on labelled rows
    centres: np.ndarray  # (C, d) float32, in `space` if there is one
    n_seen: int
    count_was_given: bool
    space: Space | None = None

    @property
    def n_classes(self) -> int:
        return len(self.centres)

    @property
    def is_novel_cluster(self) -> np.ndarray:
        """(C,) whether each cluster is a new class."""
        return np.arange(self.n_classes) >= self.n_seen

    @property
    def is_novel(self) -> np.ndarray:
        """(N,) whether each image is in a new class."""
        return self.groups >= self.n_seen

    def assign(self, embedding: np.ndarray) -> np.ndarray:
        """The cluster of each later row: (N, D) -> (N,)."""
        rows = check_array(embedding, dtype=np.float32, input_name="embedding")
        width = len(self.space.mean) if self.space else self.centres.shape[1]
        if rows.shape[1] != width:
            raise ValueError(f"These clusters were found among rows of {width} numbers, not {rows.shape[1]}.")
        return nearest_centre(self.space.project(rows) if self.space else rows, self.centres)


def discover(
    embedding: np.ndarray, y: np.ndarray, n_classes: int | None = None, seed: int = 0, whiten: bool = True
) -> Clusters:
    """Cluster `embedding` (N, D) into `n_classes`, seen and novel together; the count is estimated if None.

    y: (N,) 0..S-1 or -1. With `whiten`, rows are compared by direction in a `Space` shaped by the labels; without it,
    by Euclidean distance as they are.
    """
    rows, y = checked_rows(embedding, y, n_classes)
    count = estimate_class_count(rows, y, seed) if n_classes is None else int(n_classes)
    space = Space.fit(rows, y).for_classes(count) if whiten else None
    rows = space.project(rows) if space else rows
    groups, centres = semi_supervised_kmeans(rows, y, count, seed)
    confidence = _confidence(squared_distances(rows, centres), y)
    return Clusters(groups, confidence, centres, int(y.max()) + 1, n_classes is not None, space)


def name_clusters(rows: np.ndarray, centres: np.ndarray, y: np.ndarray, count_was_given: bool) -> Clusters:
    """`Clusters` around `centres` that were found without labels. The labelled rows say which are the seen classes."""
    n_seen, labelled = int(y.max()) + 1, y >= 0
    votes = np.zeros((n_seen, len(centres)))
    np.add.at(votes, (y[labelled], nearest_centre(rows[labelled], centres)), 1)
    seen = linear_sum_assignment(votes, maximize=True)[1]
    centres = np.concatenate([centres[seen], np.delete(centres, seen, axis=0)])
    groups = np.where(labelled, y, nearest_centre(rows, centres))
    return Clusters(groups, _confidence(squared_distances(rows, centres), y), centres, n_seen, count_was_given)


def _confidence(distances: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The nearest centre's softmax share, at the temperature at which it predicts the accuracy on labelled rows."""
    logits = -distances / (distances.min(1).mean() + 1e-9)
    sharpness = 4.0
    if len(labelled := np.flatnonzero(y >= 0)):
        sample = np.random.default_rng(0).permutation(labelled)[:2000]
        accuracy = ((logits[sample].argmax(1) == y[sample]).sum() + 1) / (len(sample) + 2)
        tried = np.geomspace(0.5, 32, 19).tolist()
        sharpness = min(tried, key=lambda scale: abs(softmax(scale * logits[sample], axis=1).max(1).mean() - accuracy))
    return np.where(y < 0, softmax(sharpness * logits, axis=1).max(1), np.float32(1))
