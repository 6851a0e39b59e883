"""Semi-supervised k-means: labelled rows stay in their class's cluster, and free centres look for novel classes.

The objective is that of GCD (Vaze et al., CVPR 2022). In place of its restarts, the search starts with too many free
centres and drops the least useful ones, so that no class depends on a lucky draw.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

SEARCH_ROWS = 8_000  # the search runs on this many unlabelled rows, or on 40 a cluster; the last passes use all


class Partition(NamedTuple):
    groups: np.ndarray  # (N,) int64
    centres: np.ndarray  # (clusters, D) float32; the seen classes come first


def squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(N, D), (C, D) -> (N, C)."""
    distances = rows @ (-2 * centres.T)
    distances += np.einsum("cd,cd->c", centres, centres)
    distances += np.einsum("nd,nd->n", rows, rows)[:, None]
    return np.maximum(distances, 0, out=distances)


def nearest_centre(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    closeness = rows @ centres.T
    closeness -= np.einsum("cd,cd->c", centres, centres) / 2
    return closeness.argmax(1)


def group_sums(rows: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum (count, D) and the number (count,) of the rows in each group."""
    members = csc_array((np.ones(len(rows), np.float32), groups, np.arange(len(rows) + 1)), (count, len(rows)))
    return members @ rows, np.bincount(groups, minlength=count).astype(np.float32)


class Problem:
    """Rows (N, D) float32 with labels 0..S-1 or -1, and the moves that the search makes on their centres."""

    def __init__(self, rows: np.ndarray, y: np.ndarray, seed: int = 0) -> None:
        self.labelled, self.labels, self.unlabelled = rows[y >= 0], y[y >= 0], rows[y < 0]
        self.n_seen = int(y.max()) + 1
        self.class_sums, self.class_sizes = group_sums(self.labelled, self.labels, self.n_seen)
        self.rng = np.random.default_rng(seed)

    def start(self, n_free: int) -> np.ndarray:
        """The class means, then `n_free` unlabelled rows drawn as in k-means++, a few at a time."""
        centres = self.class_sums / self.class_sizes[:, None]
        gaps = squared_distances(self.unlabelled, centres).min(1, initial=np.finfo(np.float32).max)
        for draws in np.array_split(np.arange(n_free), min(n_free, 16)) if n_free else []:
            lots = gaps / (1e-9 + self.rng.exponential(size=len(gaps)))  # the largest are a draw weighted by gap
            drawn = self.unlabelled[np.argsort(-lots)[: len(draws)]]
            gaps = np.minimum(gaps, squared_distances(self.unlabelled, drawn).min(1))
            centres = np.concatenate([centres, drawn])
        return centres

    def settle(self, centres: np.ndarray, passes: int) -> np.ndarray:
        """Lloyd's passes. An empty cluster moves to the unlabelled row farthest from its own centre."""
        groups = np.full(len(self.unlabelled), -1)
        for _ in range(passes):
            previous, groups = groups, nearest_centre(self.unlabelled, centres)
            sums, sizes = self.totals(groups, len(centres))
            centres = sums / np.maximum(sizes, 1)[:, None]
            if len(empty := np.flatnonzero(sizes == 0)):
                gaps = np.linalg.norm(self.unlabelled - centres[groups], axis=1)
                centres[empty] = self.unlabelled[np.argsort(-gaps)[: len(empty)]]
            if (groups != previous).sum() <= len(groups) // 1000:
                break
        return centres

    def totals(self, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`group_sums` of the unlabelled rows in `groups` together with the labelled rows in their classes."""
        sums, sizes = group_sums(self.unlabelled, groups, count)
        sums[: self.n_seen] += self.class_sums
        sizes[: self.n_seen] += self.class_sizes
        return sums, sizes

    def usefulness(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each centre saves in squared distance on rows of novel classes, and its number of unlabelled rows."""
        groups = nearest_centre(self.unlabelled, centres)
        sums, sizes = self.totals(groups, len(centres))
        centres = np.where(sizes[:, None] > 0, sums / np.maximum(sizes, 1)[:, None], centres)
        saved, won = _savings(self.unlabelled, groups, centres, sizes)
        saved_labelled, won_labelled = _savings(self.labelled, self.labels, centres, sizes)
        odds = won[: self.n_seen].sum() / max(won_labelled[: self.n_seen].sum(), 1)
        saved[self.n_seen :] -= odds * saved_labelled[self.n_seen :]
        return saved, won

    def prune(self, centres: np.ndarray, n_clusters: int) -> Iterator[np.ndarray]:
        """Yield ever fewer centres, down to `n_clusters`, dropping the least useful free ones."""
        centres = self.settle(centres, 8)
        yield centres
        while len(centres) > n_clusters:
            order = self.n_seen + np.argsort(self.usefulness(centres)[0][self.n_seen :])
            gaps = squared_distances(centres, centres)
            np.fill_diagonal(gaps, np.inf)
            dropped: list[int] = []
            heirs: set[int] = set()  # two halves of a class each look useless while the other stays
            for centre in order[: max(1, (len(centres) - n_clusters) // 4)]:
                heir = int(gaps[centre].argmin())
                if centre not in heirs and heir not in dropped:
                    dropped.append(centre)
                    heirs.add(heir)
            centres = self.settle(np.delete(centres, dropped, axis=0), 2)
            yield centres


def _savings(
    rows: np.ndarray, groups: np.ndarray, centres: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each centre, the total lead over the runner-up on the rows that it wins, and their number.

    A row is left out of its own group's mean, or a small cluster would win its rows by being made of them.
    """
    distances, each = squared_distances(rows, centres), np.arange(len(rows))
    own = sizes[groups]
    distances[each, groups] = np.where(own > 1, distances[each, groups] * (own / np.maximum(own - 1, 1)) ** 2, np.inf)
    winners = distances.argmin(1)
    best = distances[each, winners]
    distances[each, winners] = np.inf
    lead = np.nan_to_num(distances.min(1, initial=np.inf) - best, posinf=0)
    return np.bincount(winners, lead, len(centres)), np.bincount(winners, minlength=len(centres))


def search_rows(y: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """A random sample of the rows, the same share of each label and of the unlabelled rows, with every class in it."""
    share = max(SEARCH_ROWS, 40 * n_clusters) / max((y < 0).sum(), (y >= 0).sum())
    rng = np.random.default_rng(seed)
    members = (rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y))
    return np.concatenate([rows[: max(int(share * len(rows)), 10)] for rows in members])


def semi_supervised_kmeans(embedding: np.ndarray, y: np.ndarray, n_clusters: int, seed: int = 0) -> Partition:
    """Cluster `embedding` (N, D) by Euclidean distance. y: (N,) 0..S-1, or -1 on unlabelled rows (all, for k-means)."""
    rows, y = np.asarray(embedding, np.float32), np.asarray(y)
    whole, sample = Problem(rows, y), search_rows(y, n_clusters, seed)
    search = Problem(rows[sample], y[sample], seed)
    n_free = n_clusters - whole.n_seen
    n_tried = min(2 * n_free + whole.n_seen + 8, max(n_free, len(search.unlabelled) // 4)) if n_free else 0
    *_, centres = search.prune(search.start(n_tried), n_clusters)
    centres = whole.settle(centres, 30)
    groups = y.astype(np.int64)
    groups[y < 0] = nearest_centre(whole.unlabelled, centres)
    return Partition(groups, centres)
