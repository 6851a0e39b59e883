"""ORCA (Cao, Brbic and Leskovec, ICLR 2022): one classifier for all classes, held back on the seen ones while unsure.

Departures: a row is never its own nearest neighbour. The uncertainty is measured on a fixed sample of the unlabelled
rows, at most once in 20 steps.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from combemb_lib.baselines.discovery.base import HeadDiscoverer
from combemb_lib.baselines.discovery.parts import CosineClassifier, imbalance
from combemb_lib.combemb.losses import unit
from combemb_lib.training import Batch, Terms

SCALE, UNCERTAINTY_ROWS = 10.0, 2048


def partners(features: Tensor, labels: Tensor) -> Tensor:
    """(B,): for a labelled row a random other of its class (itself if none), for the rest the nearest other row."""
    vectors, n = unit(features.detach()), len(labels)
    lots = (labels[:, None] == labels) * (1 + torch.rand(n, n, device=labels.device))
    lots.diagonal().fill_(0.5)
    cosines = vectors[n:] @ vectors.T
    cosines.diagonal(n).fill_(-2)
    return torch.cat([lots.argmax(1), cosines.argmax(1)])


class ORCA(HeadDiscoverer, name="orca"):
    """A supervised term with an adaptive margin, a pair term, and a term that keeps every output in use."""

    weight_decay: float = 5e-4
    balance_weight: float = 3.0

    def _heads(self, width: int) -> dict[str, nn.Module]:
        classifier = CosineClassifier(width, self.n_classes_)
        classifier.register_buffer("uncertainty", torch.zeros(()))
        return {"classifier": classifier}

    def _probabilities(self, features: Tensor) -> Tensor:
        return (SCALE * self.network_["classifier"](features)).softmax(-1)

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        unlabelled = np.random.default_rng(self.seed_).permutation(np.flatnonzero(labels < 0))
        sample, batches = inputs[unlabelled[:UNCERTAINTY_ROWS]], self._batches(inputs, labels, labelled_share=None)
        interval = max(self._length(batches) // 200, 20)

        def measure(step: int) -> None:
            if len(sample) and step % interval == 0:
                doubt = 1 - float(self._predict_probabilities(sample).max(1).mean())
                self.network_["classifier"].uncertainty.fill_(min(doubt, 0.5))

        def schedule(done: float) -> float:
            return 0.1 ** ((done >= 0.7) + (done >= 0.9))

        self._train(self._losses, batches=batches, schedule=schedule, before_step=measure)

    def _losses(self, batch: Batch) -> Terms:
        classifier, features = self.network_["classifier"], self._view_features(batch)
        logits = SCALE * classifier(features)
        first, second = logits.softmax(2)
        is_true = batch.labels[:, None] == torch.arange(self.n_classes_, device=logits.device)
        eased = logits[0, : batch.n_labelled] + SCALE * classifier.uncertainty * is_true
        agreement = (first * second.index_select(0, partners(features[0], batch.labels))).sum(1)
        return {
            "supervised": F.cross_entropy(eased, batch.labels),
            "pairs": -agreement.clamp(min=1e-12).log().mean(),
            "balance": self.balance_weight * imbalance(first),
            "watch_uncertainty": classifier.uncertainty.clone(),
        }
