"""RankStats, or AutoNovel (Han et al., ICLR 2020): two images are a pair if the same features are their largest.

Departures: SimCLR replaces rotation prediction as the first stage (`simclr_epochs`). The original is told which images
are novel; here the clustering head has an output for every class, learns from all unlabelled rows and makes every
prediction, and the seen-class head is an auxiliary task.
"""

from typing import Any, ClassVar

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from combemb_lib.checks import check_number
from combemb_lib.methods.discoverer import HeadDiscoverer
from combemb_lib.methods.discovery_parts import pair_loss, ramp, rank_targets
from combemb_lib.training import Batch, Terms


class TwoHeads(HeadDiscoverer):
    """The trainer of RankStats, NCL and DualRank: cross-entropy, a pair loss and a ramped consistency loss."""

    learning_rate: float = 1.5e-3  # lower it for longer runs: once the head saturates, its outputs die for good
    supervised_share: float = 0.5  # the supervised stage's length, as a share of the main stage's
    consistency_weight: float = 5.0  # lambda
    ramp_share: float = 0.25  # the share of the main stage over which that weight rises

    anonymous: ClassVar[bool] = True

    def _heads(self, width: int) -> dict[str, nn.Module]:
        return {"seen_head": nn.Linear(width, len(self.classes_)), "cluster_head": nn.Linear(width, self.n_classes_)}

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._fit_labelled(self.supervised_share)
        self._fit_jointly(labelled_share=None)

    def _fit_jointly(self, labelled_share: float | None) -> None:
        batches = self._batches(labelled_share=labelled_share)
        self._train(self._losses, batches=batches, schedule=lambda done: 0.1 if done >= 0.85 else 1.0)

    def _probabilities(self, features: Tensor) -> Tensor:
        return self.network_["cluster_head"](features).softmax(-1)

    def _two_head_losses(self, batch: Batch, features: Tensor, targets: Tensor, branch: str = "") -> Terms:
        """features: (2, B, width) of both views. targets: (U, U) for the pairs of unlabelled rows."""
        n = batch.n_labelled
        logits = self.network_[f"{branch}seen_head"](features)
        seen, clusters = logits.softmax(2), self.network_[f"{branch}cluster_head"](features).softmax(2)
        disagreement = F.mse_loss(seen[0], seen[1]) + F.mse_loss(clusters[0], clusters[1])
        return {
            f"{branch}supervised": F.cross_entropy(logits[0, :n], batch.labels),
            f"{branch}pairs": pair_loss(clusters[0, n:], clusters[1, n:], targets),
            f"{branch}consistency": self.consistency_weight * ramp(batch.progress, self.ramp_share) * disagreement,
        }


class RankStats(TwoHeads, name="rankstats"):
    """Supervised training, then joint training on pairs chosen by ranking statistics."""

    top_k: int = 5
    soft_targets: bool = True  # a pair's target is the share of its top k in common, rather than all or nothing

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("top_k", self.top_k, 1)

    def _losses(self, batch: Batch) -> Terms:
        features = self._view_features(batch)
        targets = rank_targets(features[0, batch.n_labelled :], self.top_k, self.soft_targets)
        return self._two_head_losses(batch, features, targets)
