"""What the trained discovery baselines share: a class count, an optimiser, and prediction by a head.

Departures common to all: both views pass through the network together; a batch holds a fixed number of labelled
rows; schedules and ramps follow the share of a stage that is done; the last step's network is the result.
"""

import warnings
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from combemb_lib.backbones import Backbone
from combemb_lib.checks import check_choice, check_number
from combemb_lib.discovery import Clusters, discover, estimate_class_count
from combemb_lib.discovery.clusters import name_clusters
from combemb_lib.framework.neural import NeuralMethod
from combemb_lib.framework.settings import learnt
from combemb_lib.training import Batch, Terms


class Discoverer(NeuralMethod):
    """A baseline that learns features, which semi-supervised k-means then clusters."""

    n_classes: int | None = None  # seen and novel together; None estimates it
    steps: int = 2000  # of the main stage
    batch_size: int = 256
    optimiser: str = "adamw"  # or "sgd", with momentum 0.9, as published
    learning_rate: float = 3e-3
    weight_decay: float = 1e-4

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("optimiser", self.optimiser, ("sgd", "adamw"))
        if self.n_classes is not None:
            check_number("n_classes, which counts seen and novel classes,", self.n_classes, len(self.classes_))

    def _build_network(self, backbone: Backbone) -> None:
        from_scratch = not self.pretrained or self.backbone_ in ("small", "cifar-resnet18")
        if self.simclr_epochs or not from_scratch:
            backbone.freeze_early_stages()
        super()._build_network(backbone)

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return self._optimise([each for each in network.parameters() if each.requires_grad])

    def _optimise(self, parameters: list[Any]) -> torch.optim.Optimizer:
        if self.optimiser == "adamw":
            return self._adamw(parameters)
        return torch.optim.SGD(parameters, self.learning_rate, 0.9, weight_decay=self.weight_decay, fused=True)

    def _view_features(self, batch: Batch) -> Tensor:
        """(views, B, width)."""
        return self._features(torch.cat(batch.views)).unflatten(0, (len(batch.views), -1))

    def _fit_labelled(self, inputs: Any, labels: np.ndarray, share: float) -> None:
        """The supervised stage: cross-entropy through "seen_head", with the learning rate halved after each tenth."""

        def losses(batch: Batch) -> Terms:
            logits = self.network_["seen_head"](self._features(batch.views[0]))
            return {"supervised": F.cross_entropy(logits, batch.labels)}

        batches = self._batches(inputs, labels, labelled_share=1, n_views=1)
        if steps := round(share * self._length(batches)):
            self._train(losses, "supervised", batches=batches, steps=steps, schedule=lambda done: 0.5 ** int(10 * done))

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        count = self.n_classes if n_classes is None else n_classes
        return discover(normalize(self._embed(inputs)), labels, count, self.seed_, refine=False)

    def _cluster_rows(self, inputs: Any, clusters: Clusters) -> np.ndarray:
        return normalize(self._embed(inputs))


class HeadDiscoverer(Discoverer):
    """A baseline whose head has an output for each of `n_classes_` classes. Subclasses write `_probabilities`."""

    n_classes_: int = learnt()

    anonymous: ClassVar[bool] = False  # whether training leaves open which outputs are the seen classes

    def _probabilities(self, features: Tensor) -> Tensor:
        """(..., width) -> (..., n_classes_)."""
        raise NotImplementedError

    def _size_heads(self, backbone: Backbone, inputs: Any, labels: np.ndarray) -> None:
        if self.n_classes is None and inputs.ndim == 4:
            self.network_ = backbone
            inputs = self._predict(backbone, inputs)
        self.n_classes_ = self.n_classes or estimate_class_count(np.asarray(inputs), labels, self.seed_)
        check_number("n_classes", self.n_classes_, 1, len(self.classes_) + int((labels < 0).sum()))

    def _predict_probabilities(self, inputs: Any) -> np.ndarray:
        return self._predict(lambda view: self._probabilities(self._features(view)), inputs)

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        if n_classes not in (None, self.n_classes_):
            warnings.warn(
                f"This {type(self).__name__} has a head for {self.n_classes_} classes, so k-means on its features "
                f"makes these {n_classes} clusters. Fit it with n_classes={n_classes} to use the head.",
                stacklevel=3,
            )
            return super()._cluster(inputs, labels, n_classes)
        if labels.max() >= self.n_classes_:
            raise ValueError(f"y has {labels.max() + 1} classes, but the head has {self.n_classes_}. Fit it again.")
        probabilities = self._predict_probabilities(inputs)
        corners = np.eye(self.n_classes_, dtype=np.float32)  # the nearest corner is the likeliest output
        clusters = name_clusters(probabilities, corners, labels, self.n_classes is not None)
        return replace(clusters, confidence=np.where(labels < 0, probabilities.max(1), np.float32(1)))

    def _cluster_rows(self, inputs: Any, clusters: Clusters) -> np.ndarray:
        if clusters.n_classes != self.n_classes_:
            return super()._cluster_rows(inputs, clusters)
        return self._predict_probabilities(inputs)
