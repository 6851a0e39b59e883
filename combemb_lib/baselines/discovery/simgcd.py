"""SimGCD (Wen, Zhao and Qi, ICCV 2023): GCD's features under a classifier that learns from its own sharper answers.

It is later than the CombEmb paper, and is here as a modern reference. Departures: GCD's batches.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from combemb_lib.baselines.discovery.base import HeadDiscoverer
from combemb_lib.baselines.discovery.gcd import Contrastive
from combemb_lib.baselines.discovery.parts import CosineClassifier, imbalance
from combemb_lib.combemb.losses import soft_cross_entropy
from combemb_lib.training import Batch, Terms

STUDENT_TEMPERATURE = 0.1


class SimGCD(Contrastive, HeadDiscoverer, name="simgcd"):
    """Each view's prediction is the target of the other's, and an entropy term keeps every output in use."""

    balance_weight: float = 1.0  # epsilon

    def _heads(self, width: int) -> dict[str, nn.Module]:
        return {"projector": self._projector(width), "classifier": CosineClassifier(width, self.n_classes_)}

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        learning = [each for each in network.parameters() if each.requires_grad]
        matrices, vectors = [each for each in learning if each.ndim > 1], [each for each in learning if each.ndim <= 1]
        return self._optimise([{"params": matrices}, {"params": vectors, "weight_decay": 0.0}])

    def _probabilities(self, features: Tensor) -> Tensor:
        return (self.network_["classifier"](features) / STUDENT_TEMPERATURE).softmax(-1)

    def _losses(self, batch: Batch) -> Terms:
        features = self._view_features(batch)
        cosines = self.network_["classifier"](features)
        logits = cosines / STUDENT_TEMPERATURE
        teacher_temperature = 0.07 - 0.03 * (batch.progress / 0.15).clamp(max=1)
        targets = (cosines.detach().flip(0) / teacher_temperature).softmax(2)
        supervised = F.cross_entropy(logits[:, : batch.n_labelled].flatten(0, 1), batch.labels.repeat(2))
        weight = 1 - self.supervised_weight
        return self._contrastive_losses(batch, features) | {
            "supervised": self.supervised_weight * supervised,
            "distillation": weight * soft_cross_entropy(logits.flatten(0, 1), targets.flatten(0, 1)),
            "balance": weight * self.balance_weight * imbalance(logits.flatten(0, 1).softmax(1)),
        }
