"""Losses and small modules that several discovery baselines share. All keep fixed shapes; no rows give a loss of 0.

Shapes: B rows, C outputs of a head, D the width of a feature.
"""

import math

import torch
from torch import Tensor, nn

from combemb_lib.combemb.losses import soft_cross_entropy, unit

MASKED = -1e4  # a logit that a softmax ignores; unlike -inf, it can be multiplied by a target of 0


def ramp(progress: Tensor, share: float) -> Tensor:
    """exp(-5 (1 - t)^2), where t rises from 0 to 1 over the first `share` of a stage."""
    return torch.exp(-5 * (1 - (progress + 1e-9) / (share + 1e-9)).clamp(min=0) ** 2)


def mean_or_zero(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)


def pair_loss(probabilities: Tensor, other_view: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy between <p_i, p'_j> and (B, B) targets, over all ordered pairs."""
    same = probabilities @ other_view.T
    return -mean_or_zero(targets * (same + 1e-7).log() + (1 - targets) * ((1 - same).clamp(min=0) + 1e-7).log())


def rank_targets(features: Tensor, top_k: int, soft: bool) -> Tensor:
    """(B, B): 1 where two rows have the same set of `top_k` largest coordinates. If `soft`, the share in common."""
    top_k = min(top_k, features.shape[1])
    masks = torch.zeros_like(features).scatter_(1, features.detach().topk(top_k, sorted=False).indices, 1.0)
    shared = masks @ masks.T
    return shared / top_k if soft else (shared == top_k).float()


def contrastive_loss(first: Tensor, second: Tensor, groups: Tensor, temperature: float) -> Tensor:
    """SupCon on two views (B, D) of unit length: the positives share a group. A group for each row gives InfoNCE."""
    vectors, groups = torch.cat([first, second]), groups.repeat(2)
    itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    logits = ((vectors / temperature) @ vectors.T).masked_fill(itself, MASKED)
    return soft_cross_entropy(logits, ((groups[:, None] == groups) & ~itself).float())


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each vector must pick its other view out of the 2B - 1 others."""
    return contrastive_loss(first, second, torch.arange(len(first), device=first.device), temperature)


def imbalance(probabilities: Tensor) -> Tensor:
    """log C - H(mean prediction): 0 when the batch uses all outputs equally."""
    mean = probabilities.mean(0).clamp(min=1e-8)
    return (mean * mean.log()).sum() + math.log(len(mean))


def queue_logits(anchors: Tensor, other_view: Tensor, queue: Tensor) -> Tensor:
    """(B, 1 + Q) cosines of unit anchors: to their own other view, then to each entry of the queue."""
    return torch.cat([(anchors * other_view).sum(1, keepdim=True), anchors @ queue.T], dim=1)


class CosineClassifier(nn.Module):
    """(B, D) features to their (B, C) cosines with learned prototypes."""

    def __init__(self, width: int, n_outputs: int) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(unit(2 * torch.rand(n_outputs, width) - 1))

    def forward(self, features: Tensor) -> Tensor:
        return unit(features) @ unit(self.prototypes).T


class Queue(nn.Module):
    """A first-in-first-out store of fixed size, which starts as `entries`."""

    entries: Tensor
    oldest: Tensor

    def __init__(self, entries: Tensor) -> None:
        super().__init__()
        self.register_buffer("entries", entries)
        self.register_buffer("oldest", torch.zeros((), dtype=torch.long))

    def forward(self, rows: Tensor) -> Tensor:
        """Return a copy of the entries as they were, then let `rows` replace the oldest."""
        before, rows = self.entries.clone(), rows.detach()[-len(self.entries) :]
        slots = (self.oldest + torch.arange(len(rows), device=rows.device)) % len(self.entries)
        self.entries.index_copy_(0, slots, rows)
        self.oldest.add_(len(rows))
        return before
