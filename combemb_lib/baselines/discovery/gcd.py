"""Generalized category discovery (Vaze et al., CVPR 2022): contrastive fine-tuning, then semi-supervised k-means.

Departures: exactly half of a batch is labelled, and an epoch is one pass over the labelled rows. The k-means search
and the class-count estimator are those of `combemb_lib.discovery`.
"""

from typing import Any

import numpy as np
from torch import Tensor, nn

from combemb_lib.baselines.discovery.base import Discoverer
from combemb_lib.baselines.discovery.parts import CosineClassifier, contrastive_loss, info_nce
from combemb_lib.checks import check_number
from combemb_lib.combemb.losses import unit
from combemb_lib.training import Batch, Terms, cosine_decay

SUPERVISED_TEMPERATURE = 0.07


class Contrastive(Discoverer):
    """The representation learning of GCD and SimGCD."""

    weight_decay: float = 5e-5
    supervised_weight: float = 0.35  # the unsupervised terms get the rest
    temperature: float = 1.0  # of the unsupervised contrastive term
    projector_width: int = 128  # its output is as wide, up to 256

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("supervised_weight", self.supervised_weight, 0, 1)
        check_number("temperature", self.temperature, 1e-3)
        check_number("projector_width", self.projector_width, 1)

    def _projector(self, width: int) -> nn.Sequential:
        hidden = self.projector_width
        layers = nn.Linear(width, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, min(hidden, 256))
        for layer in layers:
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        return nn.Sequential(layers[0], nn.GELU(), layers[1], nn.GELU(), layers[2])

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._train(self._losses, batches=self._batches(inputs, labels), schedule=cosine_decay)

    def _contrastive_losses(self, batch: Batch, features: Tensor) -> Terms:
        """features: (2, B, width) of both views."""
        (first, second), n = unit(self.network_["projector"](features)), batch.n_labelled
        by_class = contrastive_loss(first[:n], second[:n], batch.labels, SUPERVISED_TEMPERATURE)
        return {
            "contrastive": (1 - self.supervised_weight) * info_nce(first, second, self.temperature),
            "same_class": self.supervised_weight * by_class,
        }


class GCD(Contrastive, name="gcd"):
    """Its head is DINO's and serves only in training, so the class count is not needed until `discover`."""

    temperature: float = 0.3
    output_width: int = 128

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("output_width", self.output_width, 1)

    def _heads(self, width: int) -> dict[str, nn.Module]:
        last = CosineClassifier(min(self.projector_width, 256), self.output_width)
        return {"projector": self._projector(width).append(last)}

    def _losses(self, batch: Batch) -> Terms:
        return self._contrastive_losses(batch, self._view_features(batch))
