"""CombEmbPlus's codes and search scores. One code holds what an image looks like, and which cluster it is in.

The cluster finds classes that training met, labelled or not. The look orders a class's members, and finds the classes
that training never met: a query far from every cluster searches by its look alone.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from scipy.linalg import polar
from scipy.special import expit
from sklearn.preprocessing import normalize

from combemb_lib.discovery.fit import Members, cluster_reach, distances
from combemb_lib.plus.quantiser import code_shape, learn_codebooks, quantise
from combemb_lib.storage import Storable

TRAINING_ROWS = 4_000, 16_000  # the codebooks learn from so many rows, repeated if need be, and from strangers
TEMPERATURE = 1.5  # self-distillation leaves the network too sure
STRANGENESS = 0.8  # a made-up stranger is a row plus noise of this length
# The log-odds that a stored image, and a query, is of a class that training met, before its distance is known.
STORED_PRIOR, QUERY_PRIOR = 2.0, 0.0
# The weight of a code's squared length, for a strange and a familiar query. 0.5 ranks by distance, and less favours a
# class's typical members.
LENGTH_WEIGHTS = 0.55, 0.4


@dataclass
class Coder(Storable, stored_as="coder"):
    """Reads (N, d) unit `rows`, and the network's (N, C) `logits` for the clusters of every clustering."""

    cluster_counts: list[int]
    class_weight: float
    centres: np.ndarray  # (clusters, d) unit, of the first clustering
    radii: np.ndarray  # (clusters,) the distance at which a member and a stranger are equally likely
    steepness: float  # by which the log-odds of a member fall with the log of that distance
    class_axes: np.ndarray  # (C, d): gives class vectors, whose dot product is about the chance of sharing a class
    codebooks: np.ndarray = field(init=False)  # (M, K, 2 d): the look, and then the class

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        logits: np.ndarray,
        cluster_counts: list[int],
        class_weight: float | None,
        bits: int,
        seed: int,
    ) -> Self:
        groups = np.unique(logits[:, : cluster_counts[0]].argmax(1), return_inverse=True)[1]
        members = Members(rows, np.full(len(rows), -1), groups, int(groups.max()) + 1)
        if class_weight is None:
            class_weight = _usual_class_weight(float(np.median(members.own)), bits, cluster_counts[0])
        axes = _class_axes(rows, memberships(logits, cluster_counts))
        coder = cls(cluster_counts, class_weight, members.directions, *_extents(groups, members), axes)

        rng, count = np.random.default_rng(seed), int(np.clip(3 * len(rows), *TRAINING_ROWS))
        drawn = rng.permutation(count) % len(rows)
        strangers = np.pad(_strangers(rows[drawn[::2]], rng), [(0, 0), (0, rows.shape[1])])
        coder.codebooks = learn_codebooks(np.r_[coder._stored(rows, logits)[drawn], strangers], *code_shape(bits), rng)
        return coder

    def embed(self, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return normalize(self._stored(rows, logits))

    def encode(self, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return quantise(self._stored(rows, logits), self.codebooks, rows.shape[1])

    def score_tables(self, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
        familiarity = self._familiarity(rows, QUERY_PRIOR)
        classes = self.class_weight / self._stored_weight * familiarity * self._class_vectors(logits)
        codewords = np.concatenate(self.codebooks)
        length_weights = np.interp(familiarity, (0, 1), LENGTH_WEIGHTS).astype(np.float32)
        scores = np.c_[rows, classes] @ codewords.T
        scores -= length_weights * np.square(codewords[:, : rows.shape[1]]).sum(1)
        return scores.reshape(len(rows), *self.codebooks.shape[:2])

    @property
    def _stored_weight(self) -> float:
        """The more that the class counts in a score, the more of the bits it takes."""
        return self.class_weight + 0.5

    def _stored(self, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return np.c_[rows, self._stored_weight * self._familiarity(rows, STORED_PRIOR) * self._class_vectors(logits)]

    def _class_vectors(self, logits: np.ndarray) -> np.ndarray:
        return memberships(logits, self.cluster_counts) @ self.class_axes

    def _familiarity(self, rows: np.ndarray, prior: float) -> np.ndarray:
        """(N, 1) the chance that each row is of a class that training met."""
        nearest = (distances(rows, self.centres) / self.radii).min(1, keepdims=True)
        return expit(prior - self.steepness * np.log(nearest))


def memberships(logits: np.ndarray, cluster_counts: list[int]) -> np.ndarray:
    """Each clustering's softmax, side by side. Two rows' dot product is their mean chance of sharing a cluster."""
    parts = [(part / TEMPERATURE).softmax(1) for part in torch.from_numpy(logits).split(cluster_counts, 1)]
    return torch.cat(parts, 1).numpy() / len(parts) ** 0.5


def _usual_class_weight(spread: float, bits: int, n_classes: int) -> float:
    """A class must outweigh the `spread` of its members' looks.

    48 bits hold both a look and one of about a hundred classes. With less room, the class comes first.
    """
    crowding = (48 / bits) ** 3 * max(n_classes / 128, 1)
    return min(max(3 * spread, 0.2) * max(crowding, 1), 4.0)


def _extents(groups: np.ndarray, members: Members) -> tuple[np.ndarray, float]:
    """`radii` and `steepness`, by linear discriminant analysis. With its cluster hidden, a row plays a stranger."""
    reach = cluster_reach(groups, members)
    inside, outside = np.log(members.own / reach[groups]), np.log(members.rival_distance / reach[members.rival])
    gap, variance = max(outside.mean() - inside.mean(), 0), (inside.var() + outside.var()) / 2
    return reach * np.exp(inside.mean() + gap / 2), float(gap / (variance + 1e-6))


def _class_axes(rows: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """The clusters' means, pushed as far apart as d dimensions allow. Copies of one class stay together."""
    axes = polar(normalize(memberships.T @ rows))[0]
    return (axes * np.linalg.norm(memberships) / np.linalg.norm(memberships @ axes)).astype(np.float32)


def _strangers(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stand-ins for the classes not met yet: rows, moved by noise of the rows' own covariance."""
    variances, axes = np.linalg.eigh(np.cov(rows.T))
    noise = rng.standard_normal(rows.shape) * np.sqrt(variances.clip(0)) @ axes.T
    return normalize(rows + STRANGENESS * normalize(noise)).astype(np.float32)
