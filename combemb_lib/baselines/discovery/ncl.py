"""Neighbourhood contrastive learning (Zhong et al., CVPR 2021): RankStats' trainer with two queues of past features.

Departures: those of RankStats. The nearest neighbours come from the queue alone, so that the targets sum to 1.
Hard negatives are off by default, since they assume that no labelled image is of the anchor's class; when on, they
avoid the class that the seen-class head gives the anchor.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from combemb_lib.baselines.discovery.parts import MASKED, Queue, queue_logits
from combemb_lib.baselines.discovery.rankstats import TwoHeads
from combemb_lib.checks import check_number
from combemb_lib.combemb.losses import soft_cross_entropy, unit
from combemb_lib.training import Batch, Terms

TEMPERATURE, OWN_VIEW_TARGET, LABELLED_WEIGHT = 0.05, 0.2, 0.1
EPOCH = 1 / 200  # of the published schedule


class NCL(TwoHeads, name="ncl"):
    """Pairs are chosen by cosine, and each image is drawn towards its neighbours in a queue."""

    pair_threshold: float = 0.9
    queue_size: int = 1000
    hard_negatives: bool = False

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("queue_size", self.queue_size, 5)
        check_number("pair_threshold", self.pair_threshold, 0, 1)

    def _heads(self, width: int) -> dict[str, nn.Module]:
        def queue() -> Queue:
            return Queue((2 * torch.rand(self.queue_size, width) - 1) * (3 / width) ** 0.5)

        labels = Queue(torch.full((self.queue_size,), -1))
        return super()._heads(width) | {"labelled": queue(), "labels": labels, "unlabelled": queue()}

    def _losses(self, batch: Batch) -> Terms:
        network, n, features = self.network_, batch.n_labelled, self._view_features(batch)
        anchors, others = unit(features[0]), unit(features[1].detach())
        labelled, unlabelled = network["labelled"](anchors[:n]), network["unlabelled"](anchors[n:])
        labels = network["labels"](batch.labels)

        same_class = F.pad((batch.labels[:, None] == labels).float(), (1, 0), value=1.0)
        by_class = soft_cross_entropy(queue_logits(anchors[:n], others[:n], labelled) / TEMPERATURE, same_class)

        cosines = queue_logits(anchors[n:], others[n:], unlabelled)
        count = max(self.queue_size // (2 * self.n_classes_), 1)
        nearest = 1 + cosines[:, 1:].topk(count, sorted=False).indices
        if self.hard_negatives:
            allowed = network["seen_head"](features[0, n:]).argmax(1, keepdim=True) != labels
            negatives = hard_negatives(anchors[n:], unlabelled, labelled, allowed, self.queue_size // 5)
            cosines = torch.cat([cosines, torch.where(batch.progress >= 3 * EPOCH, negatives, MASKED)], dim=1)
        targets = torch.zeros_like(cosines).scatter_(1, nearest, (1 - OWN_VIEW_TARGET) / count)
        targets[:, 0].fill_(OWN_VIEW_TARGET)
        by_neighbours = soft_cross_entropy(cosines / TEMPERATURE, targets)

        pairs = (anchors[n:].detach() @ anchors[n:].detach().T > self.pair_threshold).float()
        return self._two_head_losses(batch, features, pairs) | {
            "same_class": LABELLED_WEIGHT * by_class,
            "neighbours": (batch.progress >= EPOCH) * by_neighbours,  # the queue fills first
        }


def hard_negatives(anchors: Tensor, unlabelled: Tensor, labelled: Tensor, allowed: Tensor, count: int) -> Tensor:
    """(U, count) cosines to the nearest blends of an anchor's farthest unlabelled entries with random labelled ones.

    The queues are (Q, D) and `allowed` is (U, Q). A blend's cosine follows from dot products, so none is built.
    """
    to_unlabelled, farthest = (anchors @ unlabelled.T).topk(count, largest=False)
    to_labelled, between = anchors @ labelled.T, unlabelled @ labelled.T
    cosines = []
    for _ in range(5):
        partners = (torch.rand_like(to_labelled) + allowed).topk(count).indices
        length = (5 + 4 * between[farthest, partners]).sqrt()  # of u + 2l, and of 2u + l
        to_partners = to_labelled.gather(1, partners)
        cosines += [(to_unlabelled + 2 * to_partners) / length, (2 * to_unlabelled + to_partners) / length]
    return torch.cat(cosines, dim=1).topk(count).values
