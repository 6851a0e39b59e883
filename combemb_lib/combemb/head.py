"""From a backbone's features to subvectors z, scores s and the combinatorial embedding pi. The code is argmax_k s.

Shapes: B batch, M meta-class sets, K meta-classes a set, D the width of a subvector. Scores are laid out with B last
in memory, because a softmax over a few K is several times slower when K is last.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


def unit(vectors: Tensor) -> Tensor:
    """Scale to unit length along the last axis."""
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-12).rsqrt()


def prototype_scores(subvectors: Tensor, prototypes: Tensor) -> Tensor:
    """s_mk = <z_m, t_mk>: (B, M, D) and (M, K, D) give (B, M, K)."""
    return torch.bmm(prototypes, subvectors.permute(1, 2, 0)).permute(2, 0, 1)


def combinatorial_embedding(scores: Tensor, prototypes: Tensor, sharpness: float) -> Tensor:
    """pi(z), (B, M * D): each set's prototypes, averaged under softmax(lambda * s), side by side."""
    weights = (sharpness * scores.permute(1, 2, 0)).softmax(1)  # (M, K, B)
    averages = torch.bmm(weights.transpose(1, 2), prototypes)  # (M, B, D)
    return averages.transpose(0, 1).flatten(1)


class Encoding(NamedTuple):
    """What the head makes of one view of a batch."""

    subvectors: Tensor  # z, (B, M * D); each of the M has unit length
    scores: Tensor  # s, (B, M, K)
    embedding: Tensor  # pi, (B, M * D)


class CombinatorialHead(nn.Module):
    """One linear layer that gives M subvectors, and a codebook of K prototypes for each."""

    def __init__(self, width: int, n_sets: int, n_meta_classes: int, subvector_width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, n_sets * subvector_width)
        self.raw_prototypes = nn.Parameter(torch.randn(n_sets, n_meta_classes, subvector_width))

    def forward(self, features: Tensor, sharpness: float) -> Encoding:
        prototypes = unit(self.raw_prototypes)
        subvectors = unit(self.linear(features).unflatten(1, (len(prototypes), -1)))
        scores = prototype_scores(subvectors, prototypes)
        embedding = combinatorial_embedding(scores, prototypes, sharpness)
        return Encoding(subvectors.flatten(1), scores, embedding)
