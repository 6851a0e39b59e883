"""Average-linkage clustering of unit vectors, in memory linear in their number.

The mean cosine between two groups is the dot product of their means, so no table of pairs is needed. Groups that are
each other's nearest can all merge at once, which gives the same tree as merging the closest pair each time.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from combemb_lib.discovery.kmeans import group_sums

_CHUNK = 512
_ROUNDING = 1e-5  # such distances tie, and tied groups would merge one pair a round


def linkage_cuts(rows: np.ndarray, y: np.ndarray, heights: Iterable[float]) -> Iterator[np.ndarray]:
    """The (N,) groups that remain once all within a cosine distance have merged, for each of the rising `heights`.

    y: (N,) 0..S-1 or -1. Groups 0..S-1 grow from the labelled rows of each class, and never merge with each other.
    """
    n_seen = int(y.max()) + 1
    groups = np.where(y >= 0, y, n_seen + np.cumsum(y < 0) - 1)
    sums, sizes = group_sums(rows, groups, groups.max() + 1)
    nearest, distance = np.zeros(len(sums), np.int64), np.zeros(len(sums))
    _find_nearest(sums / sizes[:, None], n_seen, np.arange(len(sums)), nearest, distance)
    for height in heights:
        while True:
            each = np.arange(len(sums))
            is_tied = (distance < _ROUNDING) & (each >= n_seen)
            joining = np.flatnonzero((distance <= height) & ((nearest[nearest] == each) | is_tied))
            if not len(joining):
                break
            links = coo_array((np.ones(len(joining)), (joining, nearest[joining])), (len(each), len(each)))
            count, merged = connected_components(links, directed=False)
            kept, grew = np.unique(merged, return_index=True)[1], np.bincount(merged) > 1
            groups, nearest, distance = merged[groups], merged[nearest[kept]], distance[kept]
            sums, sizes = group_sums(sums, merged, count)[0], np.bincount(groups).astype(np.float32)
            _find_nearest(sums / sizes[:, None], n_seen, np.flatnonzero(grew | grew[nearest]), nearest, distance)
        yield groups.astype(np.int64)


def _find_nearest(means: np.ndarray, n_seen: int, stale: np.ndarray, nearest: np.ndarray, distance: np.ndarray) -> None:
    """Update `nearest` and `distance` for the `stale` groups."""
    for chunk in np.split(stale, range(_CHUNK, len(stale), _CHUNK)):
        cosines, each = means[chunk] @ means.T, np.arange(len(chunk))
        cosines[each, chunk] = cosines[chunk < n_seen, :n_seen] = -np.inf
        nearest[chunk] = cosines.argmax(1)
        distance[chunk] = 1 - cosines[each, nearest[chunk]]
