"""What a model's `discover` leaves in `discovery_`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from combemb_lib.discovery import Clusters


@dataclass
class Discovery:
    """What `discover` found. Cluster i is the seen class `seen_classes[i]`; the clusters after those are new."""

    model: Any  # the `Method` that found them
    clusters: Clusters
    seen_classes: np.ndarray

    @property
    def confidence(self) -> np.ndarray:
        """(N,) the chance that each row's cluster is right."""
        return self.clusters.confidence

    @property
    def is_novel(self) -> np.ndarray:
        """(N,) bool: whether each row is of no seen class. It is in a new cluster, or a stray."""
        return self.clusters.is_novel

    @property
    def is_stray(self) -> np.ndarray:
        """(N,) bool: whether each row fits no cluster. Its id is then only that of the nearest."""
        return self.clusters.is_stray

    @property
    def n_classes(self) -> int:
        return self.clusters.n_classes

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each later row."""
        return self.clusters.assign(self._rows(X))

    def classify(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each later row's label, as y gave it, or None for "none of these"; and the chance that this is right."""
        classes, confidence = self.clusters.classify(self._rows(X))
        return np.array([*self.seen_classes.tolist(), None], object)[classes], confidence

    def novelty(self, X: Any) -> np.ndarray:
        """(N,) higher where a later row fits no labelled class. Only the order has a meaning."""
        return self.clusters.novelty(self._rows(X))

    def _rows(self, X: Any) -> np.ndarray:
        return self.model._cluster_rows(self.model._read_to_cluster(X), self.clusters)
