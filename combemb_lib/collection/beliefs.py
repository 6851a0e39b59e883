"""The probability of each name, and of something new, for any row."""

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from combemb_lib.collection.decisions import Decisions
from combemb_lib.collection.space import Space
from combemb_lib.discovery.kmeans import group_sums


class Beliefs:
    """Probabilities have a column for each of the C named classes, and a last one for something new."""

    def __init__(self, points: np.ndarray, space: Space, decisions: Decisions) -> None:
        self.points, self.space, self.decisions = points, space, decisions
        rows = decisions.labelled
        self.sums, self.counts = group_sums(points[rows], decisions.classes[rows], len(decisions.names))

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), C + 1). A labelled row is judged without its own label."""
        logits = self._logits(self.points[rows], self.space.similarity[rows], self.decisions.classes[rows])
        logits[:, :-1][self.decisions.ruled_out(rows)] = -np.inf
        return softmax(logits, 1)

    def of_later(self, points: np.ndarray, neighbours: np.ndarray, similarity: np.ndarray) -> np.ndarray:
        return softmax(self._logits(points, similarity, np.full(len(points), -1)), 1)

    def _logits(self, points: np.ndarray, similarity: np.ndarray, own: np.ndarray) -> np.ndarray:
        closeness = points @ (self.sums / np.linalg.norm(self.sums, axis=1, keepdims=True)).T
        if len(at := np.flatnonzero(own >= 0)):
            closeness[at, own[at]] = (normalize(self.sums[own[at]] - points[at]) * points[at]).sum(1)
        return 20 * np.c_[closeness, 0.8 * similarity[:, :5].sum(1) / 5]
