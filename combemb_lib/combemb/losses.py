"""CombEmb's losses, as functions of tensors. `from combemb_lib import losses` gives these and the head's functions.

Shapes: B batch, U its unlabelled rows, S seen classes, M meta-class sets, K meta-classes a set.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from combemb_lib.combemb.head import combinatorial_embedding as combinatorial_embedding
from combemb_lib.combemb.head import prototype_scores as prototype_scores
from combemb_lib.combemb.head import unit

_THRESHOLDS = 1000


def soft_cross_entropy(logits: Tensor, weights: Tensor) -> Tensor:
    """Mean cross-entropy of (B, C) logits against each row of `weights` scaled to sum to 1. No rows give 0."""
    per_row = -(logits.log_softmax(1) * weights).sum(1) / weights.sum(1).clamp(min=1e-12)
    return per_row.sum() / max(len(per_row), 1)


def meta_targets(labels: Tensor, sets: Tensor, n_meta_classes: int) -> Tensor:
    """(B, M, K) target distributions from (M, S) sets. Multi-label rows, (B, S), spread evenly over their labels."""
    table = (sets.T[..., None] == torch.arange(n_meta_classes, device=sets.device)).float()
    if labels.ndim == 1:
        return table[labels]
    return torch.einsum("bs,smk->bmk", labels / labels.sum(1, keepdim=True), table)


def meta_loss(scores: Tensor, targets: Tensor, temperature: float) -> Tensor:
    """Eq. 4: cross-entropy of softmax(s / tau) against (B, M, K) targets, averaged over rows and sets."""
    log_probabilities = (scores.permute(1, 2, 0) / temperature).log_softmax(1)
    return -(log_probabilities * targets.permute(1, 2, 0)).sum() / max(scores.shape[0] * scores.shape[1], 1)


def pseudo_positives(embedding: Tensor, n_labelled: int, threshold: float | Tensor) -> Tensor:
    """Eq. 5: (U, B) bool, where cos >= gamma. The batch lists labelled rows first; a row is its own positive."""
    vectors = unit(embedding.detach())
    positives = vectors[n_labelled:] @ vectors.T >= threshold
    positives.diagonal(n_labelled).fill_(True)
    return positives


def adaptive_threshold(embedding: Tensor, labels: Tensor, trust: float = 1.0) -> Tensor:
    """Ours: the gamma at which as many pairs pass as are likely to share a class, or fewer if pairs are unreliable.

    The labelled rows tell both: how often two rows share a class, and how often the closest pairs do.
    `trust` below 1 discounts that precision, for a network that may know those rows by heart.
    """
    n, vectors = len(labels), unit(embedding.detach())
    cosines = vectors @ vectors.T
    cosines.diagonal().fill_(-1)
    same = labels[:, None] == labels if labels.ndim == 1 else labels @ labels.T > 0
    n_same = same.sum() - n

    n_closest, n_right = _pairs_above(cosines[:n, :n]), _pairs_above(cosines[:n, :n], same)
    precision = (n_right * (n_closest <= n_same)).max() / n_same.clamp(min=1)
    classmates = 0.8 * len(vectors) * n_same / max(n * (n - 1), 1)  # of a row; 0.8 allows for the novel classes
    wanted = trust * torch.maximum(classmates - 1, classmates / 2) * precision.pow(3).clamp(min=0.5)
    return (_pairs_above(cosines[n:]) > wanted * (len(vectors) - n)).sum() / _THRESHOLDS


def _pairs_above(cosines: Tensor, counted: Tensor | None = None) -> Tensor:
    """How many (`counted`) cosines reach 0, 0.001, 0.002, ... 1. A histogram keeps a quantile's shapes fixed."""
    bins = (cosines * _THRESHOLDS + 1).clamp(0, _THRESHOLDS + 1).nan_to_num().long().flatten()
    weights = torch.ones_like(cosines) if counted is None else counted.to(cosines.dtype)
    counts = cosines.new_zeros(2 * _THRESHOLDS + 2).scatter_add_(0, bins, weights.flatten())
    return counts[1:].unfold(0, _THRESHOLDS + 1, 1).sum(1)  # each bin, and all above it


def similarity_loss(anchors: Tensor, embedding: Tensor, positives: Tensor, scale: float) -> Tensor:
    """Eq. 6: the mean over positives j of -log softmax_j(kappa cos(anchor, pi_j)); anchors are (U, M * D)."""
    return soft_cross_entropy((scale * unit(anchors)) @ unit(embedding).T, positives.float())


def consistency_loss(prediction: Tensor, other_view: Tensor) -> Tensor:
    """Eq. 7: -cos(h(pi(z)), pi(z')), with no gradient through the other view."""
    return -(unit(prediction) * unit(other_view.detach())).sum(1).mean()


def distinct_codes(scores: Tensor) -> Tensor:
    """How many different codes a batch uses, counted in fixed shapes through a hash of each code."""
    codes = scores.detach().permute(1, 2, 0).max(1).indices  # (M, B)
    scattered = torch.arange(1, len(codes) + 1, device=codes.device).sin()
    hashes = (codes * (scattered * 2.0**30).long()[:, None]).sum(0).sort().values
    return F.pad(hashes.diff() != 0, (1, 0), value=True).sum().float()
