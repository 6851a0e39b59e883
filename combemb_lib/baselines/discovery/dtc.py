"""Deep transfer clustering (Han, Vedaldi and Zisserman, ICCV 2019): sharpen the clusters that k-means finds.

This is the variant with the Pi model's consistency term; the temporal ensembles are left out. Departures: there is a
centre for every class and all unlabelled rows are clustered. The supervised stage is RankStats'. All stages share one
learning rate, and k-means makes 3 restarts in place of 20.
"""

from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from torch import Tensor, nn

from combemb_lib.baselines.discovery.base import HeadDiscoverer
from combemb_lib.baselines.discovery.parts import ramp
from combemb_lib.checks import check_number
from combemb_lib.training import Batch, Terms


def soft_assignment(points: Tensor, centres: Tensor) -> Tensor:
    """q, (..., C): proportional to 1 / (1 + squared distance)."""
    distances = points.square().sum(-1, keepdim=True) - 2 * points @ centres.T + centres.square().sum(1)
    return F.normalize(1 / (1 + distances.clamp(min=0)), p=1, dim=-1)


def sharpened(assignments: Tensor) -> Tensor:
    """The targets, (N, C): q squared, divided by each cluster's total so that large clusters do not take over."""
    return F.normalize(assignments.square() / assignments.sum(0), p=1, dim=1)


class DTC(HeadDiscoverer, name="dtc"):
    """Supervised training, k-means, a warm-up on fixed targets, then training on targets that are refreshed."""

    optimiser: str = "sgd"
    learning_rate: float = 0.1
    supervised_share: float = 0.5  # these two stages' lengths, as shares of the main stage's
    warm_up_share: float = 0.1
    pca_start: bool = True  # the map starts as the PCA, or at random, which the warm-up then has to make up for
    target_updates: int = 20
    divergence_weight: float = 1.0  # the divergence is a mean over clusters too, so many classes weaken it
    consistency_weight: float = 10.0

    anonymous: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("target_updates", self.target_updates, 1)

    def _heads(self, width: int) -> dict[str, nn.Module]:
        size = min(self.n_classes_, width)
        centres = nn.Embedding(self.n_classes_, size)
        return {"seen_head": nn.Linear(width, len(self.classes_)), "map": nn.Linear(width, size), "centres": centres}

    def _probabilities(self, features: Tensor) -> Tensor:
        return soft_assignment(self.network_["map"](features), self.network_["centres"].weight)

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._fit_labelled(inputs, labels, self.supervised_share)
        self.network_["backbone"].early.requires_grad_(True)
        enough = (labels < 0).sum() > self.n_classes_  # if not, the labelled rows are clustered too
        rows = np.flatnonzero(labels < 0) if enough else np.arange(len(labels))
        pool = inputs[rows]

        # The targets join the network for these stages, so that checkpoints hold them and saved models do not.
        stage = nn.ModuleList([self.network_])
        stage.register_buffer("targets", sharpened(self._start_centres(self._embed(pool))))

        def losses(batch: Batch) -> Terms:
            views = self._probabilities(self._view_features(batch))
            divergence = F.kl_div(views[0].log(), stage.get_buffer("targets")[batch.rows], reduction="none").mean()
            terms = {"divergence": self.divergence_weight * divergence}
            if len(views) == 2:
                weight = self.consistency_weight * ramp(batch.progress, 0.05)
                terms["consistency"] = weight * F.mse_loss(views[0], views[1])
            return terms

        def refresh(step: int) -> None:
            if step % max(length // self.target_updates, 1) == 0:
                stage.get_buffer("targets").copy_(sharpened(torch.from_numpy(self._predict_probabilities(pool))))

        for name, n_views, share, hook in (("warm-up", 1, self.warm_up_share, None), ("main", 2, 1, refresh)):
            batches = self._batches(pool, np.full(len(rows), -1), n_views=n_views)
            length = max(round(share * self._length(batches)), 1)
            self._train(
                losses, name, batches=batches, steps=length, network=stage, schedule=lambda _: 1.0, before_step=hook
            )

    def _start_centres(self, features: np.ndarray) -> Tensor:
        """Put the centres where k-means finds them among the principal components, and return that assignment."""
        centres = self.network_["centres"].weight
        pca = PCA(centres.shape[1], random_state=self.seed_)
        points = pca.fit_transform(features)
        found = torch.from_numpy(KMeans(len(centres), n_init=3, random_state=self.seed_).fit(points).cluster_centers_)
        with torch.no_grad():
            centres.copy_(found)
            if self.pca_start:
                self.network_["map"].weight.copy_(torch.tensor(pca.components_.copy()))
                self.network_["map"].bias.copy_(torch.tensor(-pca.components_ @ pca.mean_))
        return soft_assignment(torch.from_numpy(points), found)
