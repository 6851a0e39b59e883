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

STRAY_COST = 10  # of turning away a member, beside letting in a stranger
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

    def gaps(self, among: int | None = None) -> np.ndarray:
        """(C,) from each cluster to the nearest other, of the first `among` or of all."""
        table = distances(self.directions, self.directions[:among])
        np.fill_diagonal(table, 2)
        return table.min(1)


@dataclass
class Extents(Storable, stored_as="extents"):
    """Where the clusters lie among the features as they were given, and how far to trust them.

    A learnt metric drops the directions in which the rows did not differ, and those are where a stranger may.
    """

    directions: np.ndarray  # (C, D) unit
    reach: np.ndarray  # (C,) the cosine distance beyond which a row is no member
    doubts: np.ndarray  # (C,) from `cluster_doubts`

    def excess(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """(N,) each row's distance to its cluster, over the cluster's reach."""
        return _distance(np.einsum("nd,nd->n", normalize(rows), self.directions[groups])) / self.reach[groups]


def cluster_reach(groups: np.ndarray, members: Members) -> np.ndarray:
    """(C,) the multiple of each cluster's radius that best parts members from strangers.

    A row shows how far a member lies from its cluster, and also, with that cluster hidden, how far a stranger lies
    from the next.
    """
    count = len(members.directions)
    telling = (np.bincount(groups)[groups] > 1) & (members.own > _SMALLEST)  # alone or among copies, it shows no spread
    if not telling.any():
        return np.full(count, 2, np.float32)
    own, cluster = np.log(members.own[telling]), groups[telling]
    typical = np.median(own)
    radii = typical + np.bincount(cluster, own - typical, count) / (np.bincount(cluster, minlength=count) + 5)
    inside, outside = own - radii[cluster], np.log(members.rival_distance) - radii[members.rival]
    margins = np.linspace(max(5 * np.median(np.abs(inside)), 1), 0, 41)
    costs = [STRAY_COST * np.mean(inside > margin) + np.mean(outside <= margin) for margin in margins]
    return np.exp(radii + margins[np.argmin(costs)]).astype(np.float32)


def cluster_doubts(rows: np.ndarray, y: np.ndarray, groups: np.ndarray, members: Members) -> np.ndarray:
    """(C,) how much each cluster as a whole lowers the log-odds that its rows are right.

    A seen cluster is doubtful if its labelled rows are no fair sample of it: it may have swallowed a look-alike. A new
    one is doubtful if it is tiny, or nearer to a seen class than those are to each other: it may be another look.
    All are doubtful if the usual row is hardly farther from its rival than from its own.
    """
    count, n_seen, free = len(members.directions), int(y.max()) + 1, y < 0
    sums, sizes = group_sums(rows[free], groups[free], count)
    sizes = np.maximum(sizes, 1)
    doubts = 6 / sizes
    if n_seen:
        labelled_sums, labelled_sizes = group_sums(rows[~free], y[~free], n_seen)
        shift = _distance(np.einsum("cd,cd->c", normalize(labelled_sums), normalize(sums[:n_seen])))
        spread = np.bincount(groups[free], members.own[free], count) / sizes
        by_chance = 1 / labelled_sizes + 1 / sizes[:n_seen]
        doubts[:n_seen] = 6 * np.clip(shift / np.maximum(spread[:n_seen], _SMALLEST) - by_chance, 0, 1)
        doubts[:n_seen] *= spread[:n_seen] > 0
    if n_seen > 1:
        gaps = members.gaps(n_seen)
        doubts[n_seen:] += 2 * np.maximum(np.log(np.median(gaps[:n_seen]) / gaps[n_seen:]), 0)
    clarity = np.median(np.log(members.rival_distance / members.own))
    return (doubts + 3 * max(0.55 - clarity, 0)).astype(np.float32)


def confidence(own: np.ndarray, rival: np.ndarray, doubt: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """(N,) the chance that a row's cluster is right: it must beat its nearest rival, and reach the row.

    The odds grow as about the square of the ratio of the two distances, and level off: some look-alikes never show.
    """
    log_odds = 0.3 + 4 * np.tanh(0.65 * np.log(rival / own)) - doubt
    return (expit(log_odds) * expit(-15 * np.log(excess))).astype(np.float32)


def distances(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(N, d) rows, (C, d) unit directions -> (N, C) cosine distances."""
    return _distance(normalize(rows) @ directions.T)


def _distance(cosines: np.ndarray) -> np.ndarray:
    return np.clip(1 - cosines, _SMALLEST, 2)
