"""Two controls for discovery that train nothing: they cluster the pixels or frozen features, at unit length."""

from typing import Any, ClassVar

import numpy as np
import sklearn.cluster
from sklearn.preprocessing import normalize

from combemb_lib.checks import check_number
from combemb_lib.discovery import Clusters, discover, estimate_class_count
from combemb_lib.discovery.clusters import name_clusters
from combemb_lib.discovery.kmeans import checked_rows
from combemb_lib.framework.base import Method


class _Clustering(Method):
    """`fit` only records the input's form; `discover` does the work."""

    n_classes: int | None = None  # seen and novel together; None estimates it

    needs_labels: ClassVar[bool] = False

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.n_classes is not None:
            check_number("n_classes", self.n_classes, max(len(self.classes_), 1))

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        pass

    def _embed(self, inputs: Any) -> np.ndarray:
        return normalize(inputs)


class KMeans(_Clustering, name="kmeans", title="k-means"):
    """scikit-learn's k-means on all rows. Labels only name the clusters afterwards."""

    restarts: int = 3

    anonymous: ClassVar[bool] = True

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        given = self.n_classes if n_classes is None else n_classes
        rows, labels = checked_rows(self._embed(inputs), labels, given)
        count = given or estimate_class_count(rows, labels, self.seed_)
        found = sklearn.cluster.KMeans(count, n_init=self.restarts, random_state=self.seed_).fit(rows)
        return name_clusters(rows, found.cluster_centers_, labels, given is not None)


class SemiSupervisedKMeans(_Clustering, name="ss-kmeans", title="Semi-supervised k-means"):
    """k-means in which labelled rows stay in their class's cluster."""

    refine: bool = False  # True is all that CombEmb's `discover` does, here with no learned embedding under it

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        given = self.n_classes if n_classes is None else n_classes
        return discover(self._embed(inputs), labels, given, self.seed_, self.refine)
