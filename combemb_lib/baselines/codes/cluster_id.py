"""A control that learns no representation: an item's code is its cluster under semi-supervised k-means."""

from typing import Any, ClassVar

import numpy as np
from sklearn.preprocessing import normalize

from combemb_lib.checks import check_number
from combemb_lib.discovery import estimate_class_count, semi_supervised_kmeans
from combemb_lib.discovery.kmeans import squared_distances
from combemb_lib.framework.base import CodeMethod
from combemb_lib.framework.settings import learnt
from combemb_lib.retrieval.codes import MAX_LEVELS


class ClusterId(CodeMethod, name="cluster-id", title="Cluster id"):
    """One subcode an item, however large `bits` is; a query ranks the clusters by the distance to their centres.

    Labels pin their rows' clusters only if each row has one label and the subcode has room for every seen class.
    """

    n_classes: int | None = None  # seen and novel; None estimates it. At most 2 ** bits, or 256, clusters are made

    centres_: np.ndarray = learnt()

    needs_labels: ClassVar[bool] = False
    takes_multi_label: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("bits", self.bits, 1, 4096)
        if self.n_classes is not None:
            check_number("n_classes", self.n_classes, max(len(self.classes_), 1))

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        room = min(2**self.bits, MAX_LEVELS)
        if labels.ndim == 2 or len(self.classes_) > room:
            labels = np.full(len(labels), -1)
        rows = self._embed(inputs)
        count = self.n_classes or estimate_class_count(rows, labels, self.seed_)
        self.centres_ = semi_supervised_kmeans(rows, labels, min(count, room), self.seed_).centres
        self.n_levels_ = len(self.centres_)

    def _embed(self, inputs: Any) -> np.ndarray:
        return normalize(inputs)

    def _score_tables(self, inputs: Any) -> np.ndarray:
        return -squared_distances(self._embed(inputs), self.centres_)[:, None]
