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
        """(N,) from 0 to 1: how sure each row's cluster is."""
        return self.clusters.confidence

    @property
    def is_novel(self) -> np.ndarray:
        """(N,) bool: whether each row's cluster is a new class."""
        return self.clusters.is_novel

    @property
    def n_classes(self) -> int:
        return self.clusters.n_classes

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each later row."""
        return self.clusters.assign(self.model._cluster_rows(self.model._read_to_cluster(X), self.clusters))
