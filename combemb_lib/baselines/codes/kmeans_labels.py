"""The k-means pseudo-label baseline of the supplement's Figure 4: cluster once, then train as if that were the truth.

The supplement says only that k-means is given the true number of classes. The rest is ours: the clustering keeps the
known labels, and the codes are GPQ's, with a prototype for each cluster.
"""

from typing import Any, ClassVar

import numpy as np
from sklearn.preprocessing import normalize

from combemb_lib.baselines.codes.gpq import GPQ
from combemb_lib.checks import check_number
from combemb_lib.discovery import estimate_class_count, semi_supervised_kmeans
from combemb_lib.framework.settings import learnt


class KMeansLabels(GPQ, name="kmeans-labels", title="k-means labels"):
    """Clusters the given features or, on images, those of the backbone after `warm_up_steps` on the labelled rows."""

    n_classes: int | None = None  # seen and novel; None estimates it
    warm_up_steps: int = 100

    pseudo_labels_: np.ndarray = learnt()

    takes_multi_label: ClassVar[bool] = False

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.n_classes is not None:
            check_number("n_classes", self.n_classes, len(self.classes_))

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        if inputs.ndim == 4 and self.warm_up_steps:
            batches = self._batches(inputs, labels, size=self.batch_size // 2, labelled_share=1, n_views=1)
            self._train_quantiser(batches, "warm-up", self.warm_up_steps)
        features = normalize(inputs if inputs.ndim == 2 else self._predict(self._features, inputs))
        self.n_prototypes_ = self.n_classes or estimate_class_count(features, labels, self.seed_)
        self.pseudo_labels_ = semi_supervised_kmeans(features, labels, self.n_prototypes_, self.seed_).groups
        self._build_network(self.network_["backbone"])
        steps = self._length(
            self._batches(inputs, labels)
        )  # an epoch counts the truly labelled rows, as for every method
        self._train_quantiser(self._batches(inputs, self.pseudo_labels_, n_views=1), steps=steps)
