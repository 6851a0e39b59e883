"""Linear maps that prepare feature vectors: a plain rescaling, and a metric learned from labels and neighbours."""

from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from combemb_lib.discovery.neighbours import distinct_rows, nearest_neighbours
from combemb_lib.storage import Storable

_SAMPLE_ROWS = 16_000  # covariances are estimated on this many rows
_NEIGHBOUR_ROWS = 4_000
_MAX_INPUT_WIDTH = 768  # wider features are first reduced by PCA


@dataclass
class Rescaling(Storable, stored_as="rescaling"):
    """Centres features and gives their coordinates a mean variance of 1."""

    centre: np.ndarray
    scale: float

    @classmethod
    def fit(cls, features: np.ndarray) -> "Rescaling":
        sample = features[:: 1 + len(features) // _SAMPLE_ROWS].astype(np.float64)
        return cls(sample.mean(0).astype(np.float32), float(np.sqrt(sample.var(0).mean())) or 1.0)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) / self.scale


@dataclass
class Metric(Storable, stored_as="metric"):
    """Maps (N, D) features to (N, d + 1) unit vectors, whose cosines compare them."""

    centre: np.ndarray  # (D,)
    projection: np.ndarray  # (D, d), the most telling direction first

    def __call__(self, features: np.ndarray) -> np.ndarray:
        mapped = np.full((len(features), self.projection.shape[1] + 1), 0.25, np.float32)
        for start in range(0, len(features), _SAMPLE_ROWS):
            rows = slice(start, start + _SAMPLE_ROWS)
            mapped[rows, 1:] = (features[rows] - self.centre) @ self.projection
        return normalize(mapped, copy=False)  # the constant first column keeps near and far apart along one ray

    def narrowed(self, width: int) -> "Metric":
        """The same metric on its `width` most telling directions."""
        return Metric(self.centre, self.projection[:, :width].copy())


def learn_metric(features: np.ndarray, labels: np.ndarray, from_neighbours: bool = True, seed: int = 0) -> Metric:
    """Shrink the directions in which images of one class differ, and keep those with variance beyond that.

    Images of one class are known from `labels` (0..S-1 or -1) and guessed from nearest neighbours. Only their
    differences are used, never the seen classes' means, so nothing pulls a novel class towards a seen one.
    """
    order, rescaling = np.random.default_rng(seed).permutation(len(features)), Rescaling.fit(features)
    rows, labelled = rescaling(features[order[:_SAMPLE_ROWS]]), order[labels[order] >= 0][:_SAMPLE_ROWS]
    rows = rows[distinct_rows(rows, np.full(len(rows), -1))]
    basis = _basis(rows, seed)
    rows = rows @ basis
    differences = [_class_differences(rescaling(features[labelled]) @ basis, labels[labelled])]
    if from_neighbours:
        differences.append(_neighbour_differences(rows))
    total = _covariance(rows)
    projection = _signal_directions(total, [part for part in differences if part.any()], len(rows))[:, ::-1]
    length = np.sqrt(np.trace(projection.T @ total @ projection)) or 1.0
    return Metric(rescaling.centre, (basis @ projection / (length * rescaling.scale)).astype(np.float32))


def learn_whitening(features: np.ndarray, labels: np.ndarray, seed: int = 0) -> Metric:
    """A milder metric, which drops no direction: it shrinks only those in which labelled classes vary most."""
    labelled = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))[:_SAMPLE_ROWS]
    rescaling = Rescaling.fit(features)
    rows = rescaling(features[labelled])
    basis = _basis(rows, seed)
    variances, axes = np.linalg.eigh(_covariance(_class_differences(rows @ basis, labels[labelled])))
    projection = (basis @ axes / np.sqrt(variances + variances.mean() + 1e-6)).astype(np.float32)
    length = np.sqrt(np.square(rows @ projection).sum(1).mean()) or 1.0
    return Metric(rescaling.centre, projection / np.float32(length * rescaling.scale))


def _basis(rows: np.ndarray, seed: int) -> np.ndarray:
    if rows.shape[1] <= _MAX_INPUT_WIDTH:
        return np.eye(rows.shape[1], dtype=np.float32)
    return randomized_svd(rows[:_NEIGHBOUR_ROWS], _MAX_INPUT_WIDTH // 2, n_iter=2, random_state=seed)[2].T


def _signal_directions(total: np.ndarray, differences: list[np.ndarray], n_rows: int) -> np.ndarray:
    """Whiten the differences, then weigh each principal direction by the share of it that is signal; best last."""
    if not differences:
        return np.linalg.eigh(total)[1]
    weights = [min(len(part), len(total)) for part in differences]  # a source of few pairs counts for less
    variances, axes = np.linalg.eigh(np.average([_covariance(part) for part in differences], 0, weights))
    n_pairs = min(n_rows, sum(map(len, differences)))
    whitening = axes / np.sqrt(variances + variances.mean() * (0.25 + len(total) / n_pairs))
    ratios, axes = np.linalg.eigh(whitening.T @ total @ whitening)
    return whitening @ axes * (ratios / (ratios + 1))


def _class_differences(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each labelled row minus its class's mean, scaled for the mean's own noise."""
    parts = [rows[:0]]
    for label in np.unique(labels):
        if len(members := rows[labels == label]) > 1:
            parts.append((members - members.mean(0)) * (len(members) / (len(members) - 1)) ** 0.5)
    return np.concatenate(parts)


def _neighbour_differences(rows: np.ndarray) -> np.ndarray:
    """Rows minus their three nearest neighbours, on the scale of `_class_differences`."""
    unit = normalize(rows)
    near = nearest_neighbours(unit[:_NEIGHBOUR_ROWS], unit, 4)[:, 1:]
    return (rows[:_NEIGHBOUR_ROWS, None] - rows[near]).reshape(-1, rows.shape[1]) * 0.5**0.5


def _covariance(centred: np.ndarray) -> np.ndarray:
    return (centred.T @ centred).astype(np.float64) / len(centred)
