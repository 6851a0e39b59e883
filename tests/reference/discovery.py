"""Slow, obvious versions of the discovery scores and of the baselines' losses."""

import math
from itertools import permutations

import torch


def matched_total(truth, groups):
    """The most images that any one-to-one map of clusters to classes gets right."""
    clusters = sorted(set(groups))
    targets = sorted(set(truth)) + [None] * max(len(clusters) - len(set(truth)), 0)
    maps = (dict(zip(clusters, order, strict=True)) for order in permutations(targets, len(clusters)))
    return max(sum(class_of[g] == t for g, t in zip(groups, truth, strict=True)) for class_of in maps)


def pair_loss(probabilities, other_view, targets):
    total = 0.0
    for i, p in enumerate(probabilities):
        for j, q in enumerate(other_view):
            same, target = float(p @ q), float(targets[i, j])
            total -= target * math.log(same + 1e-7) + (1 - target) * math.log(1 - same + 1e-7)
    return total / len(probabilities) ** 2


def shared_top_coordinates(features, top_k):
    sets = [set(row.argsort(descending=True)[:top_k].tolist()) for row in features]
    return torch.tensor([[len(a & b) for b in sets] for a in sets])


def contrastive_loss(first, second, groups, temperature):
    vectors, groups, total = [*first, *second], [*groups, *groups], 0.0
    for a, anchor in enumerate(vectors):
        weights = {b: math.exp(float(anchor @ other) / temperature) for b, other in enumerate(vectors) if b != a}
        logs = [math.log(weight / sum(weights.values())) for b, weight in weights.items() if groups[b] == groups[a]]
        total -= sum(logs) / len(logs)
    return total / len(vectors)
