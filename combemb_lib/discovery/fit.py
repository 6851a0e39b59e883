"""How well a row fits a cluster: the confidence of its assignment, and whether it belongs to any.

Both compare cosine distances with rows, and whole clusters, held out. A classifier's own probabilities cannot do this:
it is surest of the rows that it was fitted to, and must give a stranger to some class.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.preprocessing import normalize

from combemb_lib.discovery.kmeans import group_sums
from combemb_lib.storage import Storable

ODDS_POWER = 2.8  # the odds of being right are about (distance to the rival / distance to the own centre) to this power
STRAY_COST = 15  # of turning away a member, beside letting in a stranger
_SMALLEST = 1e-4  # cosine distances below this are alike
_CHUNK = 4096


class Members:
    """The clusters' directions among (N, d) rows, and each row's distance to its own, held out, and to the next.

    A seen class's labelled rows weigh as much as its whole cluster, which may hold strangers.
    """

    def __init__(self, rows: np.ndarray, y: np.ndarray, groups: np.ndarray, count: int) -> None:
        rows, labelled = normalize(rows), y >= 0
        weights = 1 / np.bincount(groups)[groups]
        weights[labelled] += 1 / np.bincount(y[labelled])[y[labelled]]
        weighted = rows * weights[:, None].astype(np.float32)
        sums = group_sums(weighted, groups, count)[0]
        self.directions = normalize(sums)
        self.own = _distance(np.einsum("nd,nd->n", rows, normalize(sums[groups] - weighted)))
        self.rival, self.rival_distance = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.float32)
        for start in range(0, len(rows), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            cosines = rows[chunk] @ self.directions.T
            np.put_along_axis(cosines, groups[chunk, None], -np.inf, axis=1)
            self.rival[chunk], self.rival_distance[chunk] = cosines.argmax(1), _distance(cosines.max(1))


@dataclass
class Extents(Storable, stored_as="extents"):
    """Where the clusters lie among the features as they were given.

    A learnt metric drops the directions in which the rows did not differ, and those are where a stranger may.
    """

    directions: np.ndarray  # (C, D) unit
    reach: np.ndarray  # (C,) the cosine distance beyond which a row is no member

    def excess(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """(N,) each row's distance to its cluster, over the cluster's reach."""
        return _distance(np.einsum("nd,nd->n", normalize(rows), self.directions[groups])) / self.reach[groups]


def fit_extents(rows: np.ndarray, y: np.ndarray, groups: np.ndarray, count: int) -> tuple[Extents, np.ndarray]:
    """The extents, and each row's held-out `excess`.

    A row shows how far a member lies from its cluster, and also, with that cluster hidden, how far a stranger lies
    from the next. The reach is the multiple of a cluster's radius that parts the two best.
    """
    members = Members(rows, y, groups, count)
    sizes = np.bincount(groups, minlength=count)
    telling = (sizes[groups] > 1) & (members.own > _SMALLEST)  # a row alone, or among its copies, shows no spread
    reach = np.full(count, 2, np.float32)
    if telling.any():
        own, cluster = np.log(members.own[telling]), groups[telling]
        typical = np.median(own)
        radii = typical + np.bincount(cluster, own - typical, count) / (np.bincount(cluster, minlength=count) + 5)
        inside, outside = own - radii[cluster], np.log(members.rival_distance) - radii[members.rival]
        margins = np.linspace(0, max(5 * np.median(np.abs(inside)), 1), 41)[::-1]
        costs = [STRAY_COST * np.mean(inside > margin) + np.mean(outside <= margin) for margin in margins]
        reach[:] = np.exp(radii + margins[np.argmin(costs)])
    return Extents(members.directions, reach), members.own / reach[groups]


def confidence(own: np.ndarray, rival: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """(N,) the chance that a row's cluster is right: it must beat its nearest rival, and reach the row."""
    return (expit(ODDS_POWER * np.log(rival / own)) * expit(-10 * np.log(excess))).astype(np.float32)


def distances(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(N, d) rows, (C, d) unit directions -> (N, C) cosine distances."""
    return _distance(normalize(rows) @ directions.T)


def _distance(cosines: np.ndarray) -> np.ndarray:
    return np.maximum(1 - cosines, _SMALLEST)
