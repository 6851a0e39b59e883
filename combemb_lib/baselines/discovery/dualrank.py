"""DualRank (Zhao and Han, NeurIPS 2021): RankStats on whole images and on their parts, each branch teaching the other.

Departures: those of RankStats. The local heads read the local feature and its pair loss uses both views, as in the
paper and unlike its released code. A map of at most 4 x 4 keeps its border. Where the backbone has no feature map, as
on frozen features, the local branch sees one part an image, which loses the point of the method: `fit` warns of it.
"""

import copy
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.backbones import Backbone
from combemb_lib.baselines.discovery.parts import Queue, mean_or_zero, queue_logits, rank_targets
from combemb_lib.baselines.discovery.rankstats import RankStats
from combemb_lib.checks import check_number
from combemb_lib.combemb.losses import unit
from combemb_lib.training import Batch, Terms

TEMPERATURE = 0.07


class PartDictionary(nn.Module):
    """Describes an image by how near its cells are to recent cells of other images."""

    scale: Tensor

    def __init__(self, size: int, channels: int) -> None:
        super().__init__()
        self.parts = Queue(torch.randn(size, channels).relu())
        self.register_buffer("scale", torch.tensor(0.5))

    def forward(self, maps: Tensor) -> Tensor:
        """(B, C, h, w) maps or (B, C) vectors give (B, size) histograms. One cell of each image joins the parts."""
        maps = maps.detach()
        if maps.ndim == 4 and min(maps.shape[2:]) > 4:
            maps = maps[:, :, 1:-1, 1:-1]
        cells = maps.reshape(*maps.shape[:2], -1).transpose(1, 2)
        images = torch.arange(len(cells), device=cells.device)
        parts = self.parts(cells[images, torch.randint_like(images, cells.shape[1])])
        distances = cells.square().sum(2, keepdim=True) - 2 * cells @ parts.T + parts.square().sum(1)
        self.scale.lerp_(distances.amin(2).mean(), 0.01)
        # In logarithms: the softmax is sharp enough to underflow, and zeros would rank as ties.
        return (-15 * distances / self.scale.clamp(min=1e-6)).log_softmax(2).logsumexp(1)


class DualRank(RankStats, name="dualrank"):
    """The backbone's last stage is doubled into a global and a local branch. The global one predicts."""

    supervised_share: float = 0.0
    local_top_k: int = 2
    queue_size: int = 512  # of the part dictionary and of each branch's queue

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("local_top_k", self.local_top_k, 1)
        check_number("queue_size", self.queue_size, 1)

    def _build_network(self, backbone: Backbone) -> None:
        super()._build_network(backbone)
        with torch.no_grad():
            blank = torch.zeros(1, *self.network_shape_, device=self._device).movedim(-1, 1)
            channels = backbone.last(backbone.early(blank)).shape[1]
        added = {f"local_{name}": head for name, head in self._heads(backbone.width).items()}
        for branch in ("", "local_"):
            added[f"{branch}queue"] = Queue(unit(torch.randn(self.queue_size, backbone.width)))
        added |= {"local": copy.deepcopy(backbone.last), "dictionary": PartDictionary(self.queue_size, channels)}
        self.network_.update(added)
        self._place(self.network_).eval()

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        if self.network_["backbone"].pool is None:
            warnings.warn(
                "DualRank's local branch needs a feature map, and here there is none, so it sees each row as a single "
                "part. For the whole method, train on images with backbone='small', 'resnet18' or 'cifar-resnet18'.",
                stacklevel=4,
            )
        self._fit_labelled(inputs, labels, self.supervised_share)
        self._fit_jointly(inputs, labels, labelled_share=0.5)

    def _losses(self, batch: Batch) -> Terms:
        network, backbone, n = self.network_, self.network_["backbone"], batch.n_labelled
        shared = self._features(torch.cat(batch.views), backbone.early)
        terms: Terms = {}
        beliefs = []
        for branch, stage in (("", backbone.last), ("local_", network["local"])):
            maps = self._features(shared, stage)
            features = (maps if backbone.pool is None else backbone.pool(maps)).unflatten(0, (2, -1))
            ranked = network["dictionary"](maps.chunk(2)[0]) if branch else features[0]
            targets = rank_targets(ranked[n:], self.local_top_k if branch else self.top_k, self.soft_targets)
            terms |= self._two_head_losses(batch, features, targets, branch)
            first, second = unit(features[:, n:])
            logits = queue_logits(first, second, network[f"{branch}queue"](second)) / TEMPERATURE
            beliefs.append(logits.log_softmax(1))
        whole, local = beliefs
        return terms | {"mutual": mean_or_zero(((whole.exp() - local.exp()) * (whole - local)).sum(1)) / 2}
