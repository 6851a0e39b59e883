"""How well rows fit the named classes, by three classifiers that err differently.

Linear discriminant analysis needs few examples, kernel ridge regression follows a class that has several looks, and
the votes of confirmed neighbours grow surer with every answer. A confirmed row is always judged as if it were not
confirmed, which is what lets such rows calibrate the probabilities and expose wrong labels.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from combemb_lib.collection.sorter.decisions import Decisions
from combemb_lib.collection.sorter.space import Neighbourhoods, spread, unit
from combemb_lib.discovery.kmeans import group_sums

DISCRIMINANT_ROWS = 6_000  # the most confirmed rows that each classifier learns from, shared equally among classes
KERNEL_ROWS = 600
SHRINKAGE = 4.0  # rows for each dimension: the evidence that outweighs the metric learnt without labels
KERNEL_SHARPNESS = 2
RIDGE = 0.03


class Evidence(NamedTuple):
    """What speaks for each of C classes, for Q rows."""

    whitened: np.ndarray  # (Q, d) the rows in the discriminant's metric, at unit length
    closeness: np.ndarray  # (Q, C) their cosines to the classes' means
    context_closeness: np.ndarray  # (Q, C) the like for the mean of each row's neighbours
    regression: np.ndarray  # (Q, C) about 1 at a row's class, and 0 elsewhere
    votes: np.ndarray  # (Q, C) the share of its neighbours confirmed as each class
    density: np.ndarray  # (Q,) its mean cosine to the closest


def log_votes(votes: np.ndarray) -> np.ndarray:
    return np.log(votes + 0.02)


class Classifiers:
    """ballots: (N, C) 1 at each confirmed row's class."""

    def __init__(self, collection: Neighbourhoods, decisions: Decisions) -> None:
        self._collection, rows = collection, decisions.labelled
        ones, places = np.ones(len(rows), np.float32), (rows, decisions.classes[rows])
        self.ballots = csr_array((ones, places), (len(decisions.y), len(decisions.names)))
        self.discriminant = Discriminant(collection.points, decisions)
        self._regression = KernelRegression(collection.points, decisions, self.ballots)

    def judge_rows(self, rows: np.ndarray) -> Evidence:
        return self._judge(self._collection.take(rows), rows)

    def judge_later(self, later: Neighbourhoods) -> Evidence:
        return self._judge(later, np.full(len(later.points), -1))

    def _judge(self, judged: Neighbourhoods, rows: np.ndarray) -> Evidence:
        return Evidence(
            *self.discriminant.judge(judged, rows),
            regression=self._regression.judge(judged.points, rows),
            votes=(judged.links @ self.ballots).toarray(),
            density=judged.density,
        )


class Discriminant:
    """A class is a mean direction, in a metric that shrinks the ways in which rows of one class differ.

    whitened_sums: (C, d) the sum of each class's examples in that metric.
    """

    def __init__(self, points: np.ndarray, decisions: Decisions) -> None:
        count, width = len(decisions.names), points.shape[1]
        self._examples = decisions.some_of_each(max(DISCRIMINANT_ROWS // max(count, 1), 10))
        points, self._classes = points[self._examples], decisions.classes[self._examples]
        self._sums, self._sizes = group_sums(points, self._classes, count)

        residuals = points - (self._sums / self._sizes[:, None])[self._classes]
        scatter = residuals.T @ residuals
        self._scale = (len(points) - count) / (scatter.trace() + 1e-3)  # gives a residual about unit length
        scatter = self._scale * scatter + SHRINKAGE * np.eye(width, dtype=np.float32)
        self._whitening = np.linalg.inv(np.linalg.cholesky(scatter)).T
        self.whitened_sums = group_sums(unit(points @ self._whitening), self._classes, count)[0]

    def judge(self, judged: Neighbourhoods, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first three parts of `Evidence`. Each example is taken out of its class's mean, and of the metric."""
        whitened, (at, example) = unit(judged.points @ self._whitening), _find(rows, self._examples)
        points, own, sizes = judged.points[at], self._classes[example], self._sizes[self._classes[example], None]

        residuals = (points - self._sums[own] / sizes) @ self._whitening
        residuals *= np.sqrt(self._scale * sizes / np.maximum(sizes - 1, 1))
        leverage = np.minimum(np.vecdot(residuals, residuals), 0.99)
        probes = whitened.copy()  # by the Sherman-Morrison formula, their dot products are in the metric without them
        probes[at] += residuals * (np.vecdot(residuals, whitened[at]) / (1 - leverage))[:, None]
        probes[at] /= np.sqrt(np.vecdot(probes[at], whitened[at]))[:, None]

        closeness = probes @ unit(self.whitened_sums.copy()).T
        closeness[at, own] = np.vecdot(probes[at], unit(self.whitened_sums[own] - whitened[at]))
        context_closeness = judged.context @ unit(self._sums.copy()).T
        context_closeness[at, own] = np.vecdot(judged.context[at], unit(self._sums[own] - points))
        return whitened, closeness, context_closeness


class KernelRegression:
    """Ridge regression onto one-hot labels, with a Gaussian kernel. Leaving an example out has a closed form."""

    def __init__(self, points: np.ndarray, decisions: Decisions, ballots: csr_array) -> None:
        self._examples = spread(decisions.some_of_each(KERNEL_ROWS // max(ballots.shape[1], 1) + 1), 2 * KERNEL_ROWS)
        self._points, targets = points[self._examples], ballots[self._examples].toarray()
        inverse = np.linalg.inv(self._kernel(self._points) + RIDGE * np.eye(len(targets), dtype=np.float32))
        self._coefficients = inverse @ targets
        self._left_out = targets - self._coefficients / inverse.diagonal()[:, None]

    def judge(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        regression, (at, example) = self._kernel(points) @ self._coefficients, _find(rows, self._examples)
        regression[at] = self._left_out[example]
        return regression

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        return np.exp(KERNEL_SHARPNESS * (points @ self._points.T - 1))


def _find(rows: np.ndarray, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in `rows` of those that are among the sorted `examples`, and their positions there."""
    at = np.flatnonzero(np.isin(rows, examples))
    return at, examples.searchsorted(rows[at])
