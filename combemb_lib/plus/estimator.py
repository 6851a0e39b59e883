"""CombEmbPlus, this kit's own extension. It is not the paper's method.

It keeps CombEmb's codes and search, and replaces the objective: a teacher estimates how likely two images are to share
a class, and the search scores learn to rank each batch as those estimates do.
"""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.backbones import Backbone
from combemb_lib.checks import check_number
from combemb_lib.combemb import losses
from combemb_lib.combemb.combinatorial import CombinatorialMethod
from combemb_lib.combemb.head import Encoding
from combemb_lib.combemb.metaclasses import code_shape
from combemb_lib.datasets.inputs import Inputs, encode_labels
from combemb_lib.discovery import Clusters, discover
from combemb_lib.discovery.metric import Metric, learn_metric
from combemb_lib.framework.base import Method
from combemb_lib.framework.settings import learnt
from combemb_lib.plus.teacher import Teacher
from combemb_lib.training import Batch, Terms
from combemb_lib.training.augment import ON_FEATURES

_METRIC_WIDTH = 128
_LABELLED_WEIGHT = 0.3  # how often a labelled row is drawn, beside an unlabelled one: novel classes need the capacity


class CombEmbPlus(CombinatorialMethod, name="combemb+"):
    """Codes that rank by the chance of sharing a class. It needs neither tuning nor the number of classes.

    On fixed features, given or from a frozen backbone, one teacher serves throughout. With a backbone that trains,
    as on small images, it alternates between teaching from the backbone's features and training it.
    After `fit`, `n_classes_` is the estimated number of classes.

    Parameters
    ----------
    steps
        The length of training. None takes 800, or down to 200 for a few hundred feature vectors.
    batch_size
        Rows a step. None takes 512 feature vectors or 128 images.
    use_labels
        False trains as if no row had a label.
    use_metric
        Learn a metric before teaching. False leaves the features' own.
    n_neighbours
        How many nearest neighbours smooth each row; 0 for none.
    n_clusterings
        How many clusterings the teacher averages. With 0 it teaches from closeness alone.
    similarity_scale
        kappa, which multiplies the search scores in the ranking loss. None takes M.
    noise
        A view of a feature vector adds this share of each coordinate's spread.
    rounds
        With a backbone that trains: how many teachers share the steps.
    backbone_rate
        With a backbone that trains: its learning rate, as a multiple of `learning_rate`.
    """

    steps: int | None = None  # type: ignore[assignment]
    batch_size: int | None = None  # type: ignore[assignment]
    learning_rate: float = 0.01
    frozen_views: int = 1
    piece_width: int = 6
    sharpness: float = 8.0
    use_labels: bool = True
    use_metric: bool = True
    n_neighbours: int = 7
    n_clusterings: int = 4
    similarity_scale: float | None = 12.0
    noise: float = 0.4
    rounds: int = 4
    backbone_rate: float = 0.05

    n_classes_: int = learnt()

    takes_multi_label: ClassVar[bool] = True

    @property
    def needs_labels(self) -> bool:  # type: ignore[override]
        return self.use_labels

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("rounds", self.rounds, 1)

    def _size_heads(self, backbone: Backbone, inputs: Any, labels: np.ndarray) -> None:
        self.n_sets_, self.n_levels_ = code_shape(self.bits, self.n_meta_classes)

    def _usable(self, labels: np.ndarray) -> np.ndarray:
        """The teacher puts a row in one class, so of multi-label rows it trusts those with a single label."""
        if not self.use_labels:
            return np.full(len(labels), -1)
        if labels.ndim == 1:
            return labels
        return encode_labels(np.where(labels.sum(1) == 1, labels.argmax(1), -1), len(labels))[1]

    def _fit_scaler(self, features: np.ndarray, labels: np.ndarray) -> Metric:
        labels = self._usable(labels) if self.use_metric else np.full(len(labels), -1)
        return learn_metric(features, labels, self.use_metric and self.n_neighbours > 0, self.seed_).narrowed(
            _METRIC_WIDTH
        )

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        usable, on_features = self._usable(labels), inputs.ndim == 2
        weighted = _LABELLED_WEIGHT * (usable >= 0).sum()
        size = self.batch_size or (512 if on_features else 128)
        share = weighted / (weighted + (usable < 0).sum())
        options = {"labelled_share": share, "n_views": 1, "size": size}
        if on_features and self.augment not in ON_FEATURES:
            options["augment"] = partial(_add_noise, torch.from_numpy(self.noise * inputs.std(0)).to(self._device))
        rounds = 1 if on_features else self.rounds
        steps = max(1, self._length(self._batches(inputs, labels, size=size)) // rounds)
        for number in range(rounds):
            rows = inputs
            if not on_features:
                features = self._predict(self._features, inputs)
                rows = self._fit_scaler(features, labels)(features)
            self._teacher = Teacher(rows, usable, self.n_neighbours, self.n_clusterings, self.seed_, self._device)
            batches = self._batches(inputs, usable, **options)
            self._train(self._losses, "main" if rounds == 1 else f"round {number + 1}", batches=batches, steps=steps)
        self.n_classes_ = self._teacher.n_classes
        del self._teacher

    def _usual_steps(self, n_rows: int) -> int:
        return 800 if len(self.network_shape_) == 3 else int(np.clip(0.3 * n_rows, 200, 800))

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return self._grouped_adamw(network, self.backbone_rate if len(self.network_shape_) == 3 else 1.0)

    def _forward(self, view: Tensor) -> Encoding:
        return super()._forward(8 * view if view.ndim == 2 else view)  # unit vectors would be faint for the adapter

    def _losses(self, batch: Batch) -> Terms:
        subvectors, scores, embedding = self._forward(batch.views[0])
        scale = 1.0 if self.similarity_scale is None else self.similarity_scale / self.n_sets_
        search_scores = (scale * subvectors) @ embedding.T  # each row as a query against each row's soft code
        return {
            "ranking": losses.soft_cross_entropy(search_scores, self._teacher.affinity(batch.rows)),
            "watch_distinct_codes": losses.distinct_codes(scores),
        }

    def _read_to_cluster(self, X: Any) -> Inputs:
        """The backbone's own features. Discovery has no bit budget, and may meet classes that the codes never did."""
        inputs = Method._read(self, X)
        return inputs if inputs.ndim == 2 else self._predict(self._features, inputs)

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        return discover(inputs, labels, n_classes, seed=self.seed_)

    def _cluster_rows(self, inputs: Any, clusters: Clusters) -> np.ndarray:
        return inputs


def _add_noise(spread: Tensor, rows: Tensor) -> Tensor:
    return losses.unit(rows + spread * torch.randn_like(rows))
