"""Groups of any size.

k-means spends its centres where the rows are: it splits a large class and loses the small ones. Here an
average-linkage tree, which ignores size, cuts the rows too finely, and the groups that stand least apart are dissolved
a few at a time.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from combemb_lib.discovery.count import choose_stage, while_promising
from combemb_lib.discovery.fit import Members, distances
from combemb_lib.discovery.kmeans import SMALLEST_CLASS, Problem, Stage, group_sums, nearest_centre, survivors
from combemb_lib.discovery.linkage import linkage_cuts

HEIGHTS = np.geomspace(0.005, 0.5, 27)  # the cosine distances at which the tree is cut
COARSEST_START = 0.36
SURPLUS = 1.7  # pruning starts from this many times the groups expected
LABEL_WEIGHT = 10  # so that a seen class's centre cannot drift towards a novel class and swallow it
SIZE_PRIOR = 0.022  # rows lean towards large groups, or every pass would even out the sizes
MISFITS = 0.1, 4000  # the share of the rows, and their most, among which very small classes are sought


class Cut(NamedTuple):
    height: float
    centres: np.ndarray  # (groups, d); the seen classes come first
    sizes: np.ndarray  # (groups,) in unlabelled rows


def find_groups(rows: np.ndarray, y: np.ndarray, n_groups: int | None = None, seed: int = 0) -> np.ndarray:
    """(N,) the group of each of the (N, d) smoothed unit rows. y: (N,) 0..S-1 or -1; the seen classes come first."""
    problem, groups = Problem(rows, y, LABEL_WEIGHT), y.copy()
    if not len(problem.unlabelled):
        return groups
    levels = zip(HEIGHTS, linkage_cuts(rows, y, HEIGHTS), strict=True)
    cuts = [_cut(problem, height, cut[y < 0]) for height, cut in levels][::-1]  # the coarsest first
    centres, sizes = _too_fine(problem, cuts, n_groups or _rough_count(problem, cuts))
    if (missing := (n_groups or 1) - len(centres)) > 0:
        extra = problem.start(missing, np.random.default_rng(seed))[problem.n_seen :]
        centres, sizes = np.concatenate([centres, extra]), np.r_[sizes, np.ones(missing)]
    stages = _prune(problem, _stage(problem, centres, sizes), n_groups)
    groups[y < 0] = (deque(stages, 1)[0] if n_groups else choose_stage(stages)).groups
    return np.unique(groups, return_inverse=True)[1]


def add_small_groups(rows: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`groups`, with new ones for the (N, d) unit rows that fit theirs worst but are close to each other.

    Smoothing dissolves a class with fewer rows than a row has neighbours, and a sample may miss it altogether.
    """
    count, groups = groups.max() + 1, groups.copy()
    members = Members(rows, y, groups, count)
    misfit = np.minimum(members.own, members.rival_distance)
    worst = np.argsort(-misfit)[: min(int(MISFITS[0] * len(rows)), MISFITS[1])]
    no_labels = np.full(len(worst), -1)
    if count < 2 or len(worst) <= SMALLEST_CLASS:
        return groups
    together = next(linkage_cuts(rows[worst], no_labels, [4 * np.median(misfit)]))
    sums, sizes = group_sums(rows[worst], together, together.max() + 1)
    lead = np.bincount(together, misfit[worst] - Members(rows[worst], no_labels, together, len(sums)).own) / sizes
    gaps = distances(normalize(sums), members.directions).min(1)
    usual_lead = np.median(members.rival_distance - members.own)
    is_class = (sizes > SMALLEST_CLASS) & (lead >= 0.5 * usual_lead) & (gaps >= 0.55 * np.median(members.gaps()))
    is_class[together[y[worst] >= 0]] = False  # a rare look of a seen class
    joins = is_class[together]
    groups[worst[joins]] = count + np.cumsum(is_class)[together[joins]] - 1
    return np.unique(groups, return_inverse=True)[1]


def _cut(problem: Problem, height: float, groups: np.ndarray) -> Cut:
    """The seen classes, and the other groups that are large enough to be classes."""
    sizes = np.bincount(groups, minlength=problem.n_seen)
    kept = (sizes >= SMALLEST_CLASS) | (np.arange(len(sizes)) < problem.n_seen)
    return Cut(height, problem.means(groups, len(sizes))[0][kept], sizes[kept])


def _stage(problem: Problem, centres: np.ndarray, sizes: np.ndarray) -> Stage:
    """Let every unlabelled row choose among these centres."""
    variance = np.average(1 - np.square(centres).sum(1), weights=sizes + 1)  # within groups, as rows have unit length
    bonus = (SIZE_PRIOR * variance * np.log(sizes + SMALLEST_CLASS)).astype(np.float32)
    return problem.judge(nearest_centre(problem.unlabelled, centres, bonus), len(centres))


def _rough_count(problem: Problem, cuts: list[Cut]) -> int:
    """The groups in the coarsest of the best cuts. A class is not much wider than the gap between named ones."""
    widest = 2 * _named_gap(problem)
    cuts = [cut for cut in cuts if cut.height <= widest and len(cut.centres) > 1]
    stages = while_promising(_stage(problem, cut.centres, cut.sizes) for cut in cuts)
    best = max((stage.silhouette for stage in stages), default=0)
    return next((len(stage.centres) for stage in stages if stage.silhouette >= 0.95 * best), 1)


def _too_fine(problem: Problem, cuts: list[Cut], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres and sizes of the coarsest cut with a surplus over `count` groups, or else of the one with the most.

    If the named classes lie closer than its height, as species do amid clutter, a finer cut serves around them.
    """
    cuts, gap = [cut for cut in cuts if cut.height <= COARSEST_START], _named_gap(problem)
    start = max(cuts, key=lambda cut: min(len(cut.centres), SURPLUS * count + 5))
    if start.height <= gap:
        return start.centres, start.sizes
    fine = next((cut for cut in cuts if cut.height <= gap / 2), cuts[-1])
    near_named, new = nearest_centre(fine.centres, start.centres) < problem.n_seen, slice(problem.n_seen, None)
    near_named[: problem.n_seen] = True
    return np.r_[fine.centres[near_named], start.centres[new]], np.r_[fine.sizes[near_named], start.sizes[new]]


def _named_gap(problem: Problem) -> float:
    """The usual distance from a named class to the nearest other."""
    cosines = problem.class_means @ problem.class_means.T - 2 * np.eye(problem.n_seen)
    return float(np.median(1 - cosines.max(1))) if problem.n_seen else 1.0


def _prune(problem: Problem, stage: Stage, n_groups: int | None) -> Iterator[Stage]:
    """Yield ever fewer groups, down to `n_groups` or to the seen classes alone.

    A group's worth is its gain per row, so that being large is no argument; one smaller than most classes has less.
    """
    yield stage
    while (surplus := len(stage.centres) - (n_groups or max(problem.n_seen, 1))) > 0:
        small = SMALLEST_CLASS + np.quantile(stage.won[: problem.n_seen or None], 0.25)
        kept = survivors(stage, stage.gain / (stage.won + small), surplus // (5 if n_groups else 14), surplus)
        stage = _stage(problem, stage.centres[kept], stage.won[kept])
        yield stage
