"""`discover`: group partly labelled rows into the seen classes and new ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from combemb_lib.discovery.count import estimate_class_count
from combemb_lib.discovery.kmeans import nearest_centre, semi_supervised_kmeans, squared_distances
from combemb_lib.storage import Storable


@dataclass
class Clusters(Storable):
    """The groups found among N images."""

    groups: np.ndarray  # (N,) int64
    confidence: np.ndarray  # (N,) float32 in [0, 1]; 1 on labelled rows
    centres: np.ndarray  # (C, D) float32, among unit-length rows
    is_novel_cluster: np.ndarray  # (C,) bool
    count_was_given: bool

    @property
    def n_classes(self) -> int:
        return len(self.centres)

    @property
    def is_novel(self) -> np.ndarray:
        """(N,) whether each image is in a new class."""
        return self.is_novel_cluster[self.groups]

    def assign(self, embedding: np.ndarray) -> np.ndarray:
        """The cluster of each later row: (N, D) -> (N,)."""
        return nearest_centre(normalize(np.asarray(embedding, np.float32)), self.centres)


def discover(embedding: np.ndarray, y: np.ndarray, n_classes: int | None = None, seed: int = 0) -> Clusters:
    """Cluster `embedding` (N, D) by direction. y: (N,) 0..S-1 or -1; clusters 0..S-1 are those classes."""
    rows, y = normalize(np.asarray(embedding, np.float32)), np.asarray(y)
    count = estimate_class_count(rows, y, seed) if n_classes is None else n_classes
    groups, centres = semi_supervised_kmeans(rows, y, count, seed)
    confidence = np.where(y < 0, softmax(-20 * squared_distances(rows, centres), axis=1).max(1), np.float32(1))
    return Clusters(groups, confidence, centres, np.arange(count) > y.max(), n_classes is not None)
