"""Semi-supervised k-means: labelled rows stay in their class's cluster, and free centres look for novel classes.

The last passes are GCD's (Vaze et al., CVPR 2022). In place of its restarts, a search starts with too many free
centres and drops the least useful ones, so that no class depends on a lucky draw.
"""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array
from sklearn.utils import check_array

from combemb_lib.discovery.samples import sample_rows

SEARCH_ROWS = 8_000  # the search samples this many unlabelled rows, and as many labelled ones, or 20 a centre
SMALLEST_CLASS = 3  # rows
LABEL_WEIGHT = 4  # in the search, so that a seen class's centre cannot drift towards a novel class and swallow it


class Partition(NamedTuple):
    groups: np.ndarray  # (N,) int64
    centres: np.ndarray  # (clusters, D) float32; the seen classes come first


class Stage(NamedTuple):
    """One step of a search: some clusters, and how well they hold their rows."""

    groups: np.ndarray  # (unlabelled rows,)
    centres: np.ndarray  # (clusters, D)
    won: np.ndarray  # (clusters,) how many unlabelled rows are nearest to each centre
    labelled_won: np.ndarray  # (clusters,) and how many labelled ones
    lead: np.ndarray  # (clusters,) the mean squared distance by which a centre wins its unlabelled rows
    gain: np.ndarray  # (clusters,) the total of those leads, less the part that only splits a seen class
    is_new: np.ndarray  # (free centres,) whether the centre wins too few labelled rows to be part of a seen class
    silhouette: float  # the mean of 1 - (distance to the nearest centre) / (distance to the next)

    @property
    def n_seen(self) -> int:
        return len(self.centres) - len(self.is_new)


def checked_rows(embedding: ArrayLike, y: ArrayLike, n_clusters: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """`embedding` as (N, D) float32 and y as (N,) int64, or an error that says what is wrong with them."""
    rows, y = check_array(embedding, dtype=np.float32, input_name="embedding"), np.asarray(y)
    if y.shape != (len(rows),) or y.dtype.kind not in "iu" or y.min() < -1:
        raise ValueError(f"y must hold {len(rows)} integers, -1 on unlabelled rows, not {y.dtype} of shape {y.shape}.")
    classes = np.unique(y[y >= 0])
    if len(classes) and classes[-1] >= len(classes):
        missing = np.setdiff1d(np.arange(len(classes)), classes)[0]
        raise ValueError(f"No row has label {missing}. Number the seen classes 0, 1, 2, ... and label a row of each.")
    fewest, most = max(len(classes), 1), len(classes) + int((y < 0).sum())
    if n_clusters is not None and not (isinstance(n_clusters, Integral) and fewest <= int(n_clusters) <= most):
        raise ValueError(
            f"n_classes={n_clusters!r} is impossible. It counts the {len(classes)} seen classes and the novel ones, "
            f"so here it is a whole number from {fewest} to {most}."
        )
    return rows, y.astype(np.int64)


def group_sums(rows: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum (count, D) and the number (count,) of the rows in each group."""
    members = csc_array((np.ones(len(rows), np.float32), groups, np.arange(len(rows) + 1)), (count, len(rows)))
    return members @ rows, np.bincount(groups, minlength=count).astype(np.float32)


def squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(N, D), (C, D) -> (N, C)."""
    distances = rows @ (-2 * centres.T)
    distances += np.einsum("cd,cd->c", centres, centres)
    distances += np.einsum("nd,nd->n", rows, rows)[:, None]
    return np.maximum(distances, 0, out=distances)


def nearest_centre(rows: np.ndarray, centres: np.ndarray, bonus: np.ndarray | float = 0.0) -> np.ndarray:
    """(N,) by half the squared distance, less each centre's `bonus`."""
    closeness = rows @ centres.T
    closeness -= np.einsum("cd,cd->c", centres, centres) / 2 - bonus
    return closeness.argmax(1)


class Problem:
    """Rows (N, D) float32 with labels 0..S-1 or -1, and the moves that the search makes on their centres."""

    def __init__(self, rows: np.ndarray, y: np.ndarray, label_weight: float = 1) -> None:
        self.labelled, self.labels, self.unlabelled = rows[y >= 0], y[y >= 0], rows[y < 0]
        self.n_seen, self.label_weight = int(y.max()) + 1, label_weight
        self.class_sums, self.class_sizes = group_sums(self.labelled, self.labels, self.n_seen)
        self.class_means = self.class_sums / self.class_sizes[:, None]

    def means(self, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's centre and weight. An empty one moves to the unlabelled row farthest from its own centre."""
        sums, sizes = group_sums(self.unlabelled, groups, count)
        sums[: self.n_seen] += self.label_weight * self.class_sums
        sizes[: self.n_seen] += self.label_weight * self.class_sizes
        centres = sums / np.maximum(sizes, 1)[:, None]
        if len(empty := np.flatnonzero(sizes == 0)):
            gaps = np.linalg.norm(self.unlabelled - centres[groups], axis=1)
            centres[empty] = self.unlabelled[np.argsort(-gaps)[: len(empty)]]
        return centres, sizes

    def settle(self, centres: np.ndarray, passes: int) -> np.ndarray:
        """Lloyd's passes, until hardly a row moves."""
        groups = np.full(len(self.unlabelled), -1)
        for _ in range(passes):
            previous, groups = groups, nearest_centre(self.unlabelled, centres)
            centres, _ = self.means(groups, len(centres))
            if (groups != previous).sum() <= len(groups) // 1000:
                break
        return centres

    def start(self, n_free: int, rng: np.random.Generator) -> np.ndarray:
        """The class means, then `n_free` centres of the unlabelled rows: k-means++, a few draws at a time.

        They settle among themselves first. In many dimensions a single row is nearer to nothing than a class mean is.
        """
        if not n_free:
            return self.class_means
        rows, drawn = self.unlabelled, []
        gaps = np.full(len(rows), 1e20)
        for draws in np.array_split(np.arange(n_free), min(n_free, 16)):
            lots = gaps / (1e-9 + rng.exponential(size=len(rows)))  # the largest are a draw in proportion to the gap
            drawn.append(rows[np.argsort(-lots)[: len(draws)]])
            gaps = np.minimum(gaps, squared_distances(rows, drawn[-1]).min(1))
        free = Problem(rows, np.full(len(rows), -1)).settle(np.concatenate(drawn), 4)
        return np.concatenate([self.class_means, free])

    def judge(self, groups: np.ndarray, count: int) -> Stage:
        """Let the centres of these groups of the unlabelled rows compete for every row.

        Labelled rows are a sample of the seen classes. So what a free centre would gain on them, scaled by the odds
        of unlabelled to labelled rows in seen classes, is the part of its gain that comes from splitting a seen class.
        """
        seen, (centres, sizes) = self.n_seen, self.means(groups, count)
        gain, won, silhouette = _contest(self.unlabelled, groups, centres, 1 / np.maximum(sizes, 1))
        weights = self.label_weight / np.maximum(sizes, self.label_weight)
        labelled_gain, labelled_won, _ = _contest(self.labelled, self.labels, centres, weights)
        odds = won[:seen].sum() / max(labelled_won[:seen].sum(), 1)
        is_new = ((odds * labelled_won < 0.6 * won) & (won >= SMALLEST_CLASS))[seen:]
        lead = gain / np.maximum(won, 1)
        return Stage(groups, centres, won, labelled_won, lead, gain - odds * labelled_gain, is_new, silhouette)


def survivors(stage: Stage, worth: np.ndarray, n_dropped: int, surplus: int) -> np.ndarray:
    """The centres that stay when up to `n_dropped` free ones of least `worth` go; more go while many are not new."""
    n_dropped = max(1, n_dropped, min(surplus, int((~stage.is_new).sum())) // 2)
    weakest = stage.n_seen + np.argsort(worth[stage.n_seen :])[:n_dropped]
    return np.delete(np.arange(len(worth)), _far_apart(weakest, stage.centres))


def _contest(
    rows: np.ndarray, groups: np.ndarray, centres: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each centre's total lead over the runner-up on the rows that it wins, their number, and the silhouette.

    A row is left out of its group's centre, in which it has `weights[group]`, or a small cluster would win its rows
    by being made of them.
    """
    distances, each = squared_distances(rows, centres), np.arange(len(rows))
    far = distances.max(initial=0) + 1e-9
    rest = (1 - weights[groups]) ** 2
    distances[each, groups] = np.where(rest > 0, distances[each, groups] / np.maximum(rest, 1e-9), far)
    winners = distances.argmin(1)
    best = distances[each, winners]
    distances[each, winners] = far
    second = distances.min(1) + 1e-9
    silhouette = float((1 - np.sqrt(best / second)).sum() / max(len(rows), 1))
    return np.bincount(winners, second - best, len(centres)), np.bincount(winners, minlength=len(centres)), silhouette


def _far_apart(candidates: np.ndarray, centres: np.ndarray) -> list[int]:
    """The candidates that can go together. Two halves of a class each look useless while the other stays."""
    gaps = squared_distances(centres[candidates], centres)
    gaps[np.arange(len(candidates)), candidates] = np.inf
    heirs: dict[int, int] = {}
    for centre, heir in zip(candidates.tolist(), gaps.argmin(1).tolist(), strict=True):
        if centre not in heirs.values() and heir not in heirs:
            heirs[centre] = heir
    return list(heirs)


def _search(rows: np.ndarray, y: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Start with too many free centres, on a sample of the rows, and prune them until `n_clusters` remain."""
    rng, n_tried = np.random.default_rng(seed), 2 * n_clusters + 10
    limit = max(SEARCH_ROWS, 20 * n_tried)
    sample = sample_rows(y, limit, limit, rng)
    problem = Problem(rows[sample], y[sample], LABEL_WEIGHT)
    centres = problem.start(max(n_clusters - problem.n_seen, min(n_tried, len(problem.unlabelled) // 4)), rng)
    while True:
        stage = problem.judge(nearest_centre(problem.unlabelled, problem.settle(centres, 1)), len(centres))
        if (surplus := len(centres) - n_clusters) <= 0:
            return stage.centres
        centres = stage.centres[survivors(stage, stage.gain, surplus // 8, surplus)]


def semi_supervised_kmeans(embedding: np.ndarray, y: np.ndarray, n_clusters: int, seed: int = 0) -> Partition:
    """Cluster `embedding` (N, D) by Euclidean distance. y: (N,) 0..S-1, or -1 on unlabelled rows (all, for k-means)."""
    rows, y = checked_rows(embedding, y, n_clusters)
    problem = Problem(rows, y)
    centres = _search(rows, y, n_clusters, seed) if n_clusters > problem.n_seen else problem.class_means
    centres, groups = problem.settle(centres, 30), y.copy()
    groups[y < 0] = nearest_centre(problem.unlabelled, centres)
    return Partition(groups, centres)
