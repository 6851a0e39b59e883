"""What the sorter works out from the features alone: a metric, and each row's nearest neighbours under it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from combemb_lib.discovery.metric import Metric, learn_metric
from combemb_lib.discovery.neighbours import nearest_neighbours
from combemb_lib.storage import Storable

WIDTH = 255
NEIGHBOURS = 16


@dataclass(eq=False)
class Space(Storable):
    """The costly part of a `Sorter`. No decision changes it, so it can be kept between sessions."""

    metric: Metric
    neighbours: np.ndarray  # (N, k) other rows, closest first
    similarity: np.ndarray  # (N, k) their cosines

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        metric = learn_metric(features, np.full(len(features), -1)).narrowed(WIDTH)
        points = metric(features)
        near = nearest_neighbours(points, points, NEIGHBOURS + 1)
        is_self = near == np.arange(len(points))[:, None]
        neighbours = np.take_along_axis(near, is_self.argsort(1, kind="stable")[:, :-1], 1)
        return cls(metric, neighbours, cosines(points, points, neighbours))


def cosines(queries: np.ndarray, points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """(Q, k): each of the unit `queries` against its `neighbours` (Q, k) among the unit `points`."""
    found = np.empty(neighbours.shape, np.float32)
    for rank, rows in enumerate(neighbours.T):
        found[:, rank] = np.einsum("qd,qd->q", queries, points[rows])
    return found
