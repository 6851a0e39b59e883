"""RankStats, or AutoNovel (Han et al., ICLR 2020): two images are a pair if the same features are their largest.

Departures: SimCLR replaces rotation prediction as the first stage (`simclr_epochs`). The original is told which images
are novel; here the clustering head has an output for every class, learns from all unlabelled rows and makes every
prediction, and the seen-class head is an auxiliary task.
"""

from typing import Any, ClassVar

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from combemb_lib.baselines.discovery.base import HeadDiscoverer
from combemb_lib.baselines.discovery.parts import pair_loss, ramp, rank_targets
from combemb_lib.checks import check_number
from combemb_lib.training import Batch, Terms


class TwoHeads(HeadDiscoverer):
    """The trainer of RankStats, NCL and DualRank: cross-entropy, a pair loss and a ramped consistency loss."""

    learning_rate: float = 1.5e-3  # at a much higher value the head saturates, and its outputs die for good
    supervised_share: float = 0.5  # the supervised stage's length, as a share of the main stage's
    consistency_weight: float | None = None  # lambda; None follows the class count
    ramp_share: float | None = None  # the share of the main stage over which that weight rises; None likewise

    anonymous: ClassVar[bool] = True

    def _heads(self, width: int) -> dict[str, nn.Module]:
        return {"seen_head": nn.Linear(width, len(self.classes_)), "cluster_head": nn.Linear(width, self.n_classes_)}

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._fit_labelled(inputs, labels, self.supervised_share)
        self._fit_jointly(inputs, labels, labelled_share=None)

    def _fit_jointly(self, inputs: Any, labels: np.ndarray, labelled_share: float | None) -> None:
        batches = self._batches(inputs, labels, labelled_share=labelled_share)
        self._train(self._losses, batches=batches, schedule=lambda done: 0.1 if done >= 0.85 else 1.0)

    def _probabilities(self, features: Tensor) -> Tensor:
        return self.network_["cluster_head"](features).softmax(-1)

    def _consistency_weight(self, progress: Tensor) -> Tensor:
        """The term is a mean over outputs, so more classes need more weight. The defaults pass through both published
        settings: 5 over a quarter of the stage for 10 classes, and 50 over three quarters for 100."""
        weight = self.n_classes_ / 2 if self.consistency_weight is None else self.consistency_weight
        share = 0.25 + min(max(self.n_classes_ - 10, 0), 90) / 180 if self.ramp_share is None else self.ramp_share
        return weight * ramp(progress, share)

    def _two_head_losses(self, batch: Batch, features: Tensor, targets: Tensor, branch: str = "") -> Terms:
        """features: (2, B, width) of both views. targets: (U, U) for the pairs of unlabelled rows."""
        n = batch.n_labelled
        logits = self.network_[f"{branch}seen_head"](features)
        seen, clusters = logits.softmax(2), self.network_[f"{branch}cluster_head"](features).softmax(2)
        disagreement = F.mse_loss(seen[0], seen[1]) + F.mse_loss(clusters[0], clusters[1])
        return {
            f"{branch}supervised": F.cross_entropy(logits[0, :n], batch.labels),
            f"{branch}pairs": pair_loss(clusters[0, n:], clusters[1, n:], targets),
            f"{branch}consistency": self._consistency_weight(batch.progress) * disagreement,
        }


class RankStats(TwoHeads, name="rankstats"):
    """Supervised training, then joint training on pairs chosen by ranking statistics."""

    top_k: int = 2  # the published 5 finds almost no pairs among many classes
    soft_targets: bool = False  # if True, a pair's target is the share of its top k in common

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("top_k", self.top_k, 1)

    def _losses(self, batch: Batch) -> Terms:
        features = self._view_features(batch)
        targets = rank_targets(features[0, batch.n_labelled :], self.top_k, self.soft_targets)
        return self._two_head_losses(batch, features, targets)
