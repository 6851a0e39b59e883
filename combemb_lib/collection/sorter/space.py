"""What the sorter works out from the features alone: a metric, and each row's nearest neighbours under it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from combemb_lib.discovery.kmeans import group_sums
from combemb_lib.discovery.metric import Metric, learn_metric
from combemb_lib.discovery.neighbours import nearest_neighbours
from combemb_lib.storage import Storable

WIDTH = 255  # directions kept of the metric, which adds one of its own
NEIGHBOURS = 16
CLOSEST = 3  # so many neighbours measure density: even a very small class has them
LINK_POWER = 4  # on cosines, so that the strangers among a small class's neighbours count for little
EXACT_ROWS = 6_000  # beyond this, a row's neighbours are sought among the rows filed under its cell
CELL_ROWS = 300
CELLS_A_ROW = 6  # a row is filed under so many cells, so that its neighbours find it across a cell's edge
DUPLICATE_DISTANCE = 0.15  # as a share of the distance to the furthest neighbour
_METRIC_ROWS = 8_000


@dataclass(eq=False)
class Space(Storable, stored_as="sorter space"):
    """The costly part of a `Sorter`. No decision changes it, so it can be kept between sessions."""

    metric: Metric
    neighbours: np.ndarray  # (N, k) other rows, closest first
    similarity: np.ndarray  # (N, k) their cosines
    originals: np.ndarray  # (N,) the first row of which each is a near duplicate; mostly itself

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        sample = features[spread(np.arange(len(features)), _METRIC_ROWS)]
        metric = learn_metric(sample, np.full(len(sample), -1)).narrowed(WIDTH)
        points = metric(features)
        nearest = _nearest_rows(points, min(NEIGHBOURS + 1, len(points)))
        is_self = nearest == np.arange(len(points))[:, None]  # among copies, a row need not be its own nearest
        neighbours = np.take_along_axis(nearest, is_self.argsort(1, kind="stable")[:, :-1], 1)
        originals = _originals(unit(features - metric.centre), neighbours)
        return cls(metric, neighbours.astype(np.int32), cosines(points, points, neighbours), originals)


class Neighbourhoods(NamedTuple):
    """Some Q points, each with its surroundings among the N rows of the collection."""

    points: np.ndarray  # (Q, d) unit length
    links: csr_array  # (Q, N) weights on the nearest rows, which sum to 1
    context: np.ndarray  # (Q, d) the mean of those rows, at unit length
    density: np.ndarray  # (Q,) the mean cosine to the closest

    @classmethod
    def among(cls, collection: np.ndarray, points: np.ndarray, neighbours: np.ndarray, similarity: np.ndarray) -> Self:
        count = neighbours.shape[1]
        weights = np.maximum(similarity, 0.01) ** LINK_POWER / np.arange(2, count + 2, dtype=np.float32)
        weights /= weights.sum(1, keepdims=True)
        starts = np.arange(len(points) + 1) * count
        links = csr_array((weights.flatten(), neighbours.flatten(), starts), (len(points), len(collection)))
        return cls(points, links, unit(links @ collection), similarity[:, :CLOSEST].sum(1) / CLOSEST)

    def take(self, rows: np.ndarray) -> "Neighbourhoods":
        return Neighbourhoods(*(part[rows] for part in self))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale the rows to unit length, in place. Unlike scikit-learn's `normalize`, this accepts no rows."""
    vectors /= np.sqrt(np.vecdot(vectors, vectors) + 1e-12)[:, None]
    return vectors


def spread(rows: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` of `rows`, evenly spaced."""
    return rows if len(rows) <= limit else rows[np.arange(limit) * len(rows) // limit]


def cosines(queries: np.ndarray, points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """(Q, k): each of the unit `queries` against its `neighbours` (Q, k) among the unit `points`."""
    found = np.empty(neighbours.shape, np.float32)
    for start in range(0, len(queries), 64):
        chunk = slice(start, start + 64)
        found[chunk] = np.vecdot(queries[chunk, None], points[neighbours[chunk]])
    return found


def _originals(rows: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Judged on the unit features as given, since the metric is there to play down changes of view."""
    distances, each = np.maximum(1 - cosines(rows, rows, neighbours), 0), np.arange(len(rows))
    furthest = distances.max(1, initial=0, keepdims=True)
    is_duplicate = distances <= DUPLICATE_DISTANCE * np.sqrt(furthest * np.median(furthest)) + 1e-5
    originals = np.c_[each, np.where(is_duplicate, neighbours, len(rows))].min(1)
    return np.where(originals[originals] == originals, originals, each)  # a chain of look-alikes is no set


def _nearest_rows(points: np.ndarray, count: int) -> np.ndarray:
    """(N, count): exact for a small collection, and otherwise from an inverted file."""
    if len(points) <= EXACT_ROWS:
        return nearest_neighbours(points, points, count)
    centres = _cell_centres(points)
    cells = nearest_neighbours(points, centres, CELLS_A_ROW)
    filed = csr_array((np.ones(cells.size, bool), (cells.ravel(), np.arange(cells.size) // CELLS_A_ROW)))
    nearest = np.empty((len(points), count), np.int64)
    for cell in np.unique(cells[:, 0]):
        candidates = filed.indices[filed.indptr[cell] : filed.indptr[cell + 1]]
        members = candidates[cells[candidates, 0] == cell]
        candidates = spread(candidates, 4 * EXACT_ROWS) if len(candidates) >= count else np.arange(len(points))
        nearest[members] = candidates[nearest_neighbours(points[members], points[candidates], count)]
    return nearest


def _cell_centres(points: np.ndarray) -> np.ndarray:
    """A few steps of spherical k-means, on a sample."""
    count = len(points) // CELL_ROWS
    sample = np.random.default_rng(0).choice(points, 30 * count, replace=False)
    centres = sample[:count]
    for _ in range(4):
        centres = unit(group_sums(sample, (sample @ centres.T).argmax(1), count)[0])
    return centres
