"""Groups of any size, and how many there are.

k-means spends its centres where the rows are: it splits a large class and loses the small ones. Here an
average-linkage tree, which ignores size, cuts the rows too finely, and the groups that stand least apart are dissolved
a few at a time. The silhouette and the named classes say when to stop.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from combemb_lib.discovery.kmeans import SMALLEST_CLASS, Problem, Stage, nearest_centre, survivors
from combemb_lib.discovery.linkage import linkage_cuts

HEIGHTS = np.geomspace(0.005, 0.5, 27)  # the cosine distances at which the tree is cut
COARSEST_START = 0.36
SURPLUS = 1.7  # pruning starts from this many times the groups expected
LABEL_WEIGHT = 10  # so that a seen class's centre cannot drift towards a novel class and swallow it
SIZE_BONUS = 0.012  # a prior for large groups, or every pass would even out the sizes
GIVE_UP = 0.85  # of the best silhouette so far: below it, no better one is expected
SMALLEST_LEAD = 0.125  # groups that stand less far apart are slices of one cloud
LABELS_A_CLASS = (7, 30)  # with fewer, new groups can simply avoid the labels, so their absence is no evidence


class Cut(NamedTuple):
    height: float
    centres: np.ndarray  # (groups, d); the seen classes come first
    sizes: np.ndarray  # (groups,) in unlabelled rows


def find_groups(rows: np.ndarray, y: np.ndarray, n_groups: int | None = None, seed: int = 0) -> np.ndarray:
    """(N,) the group of each of the (N, d) unit rows. y: (N,) 0..S-1 or -1; the seen classes come first."""
    problem, groups = Problem(rows, y, LABEL_WEIGHT), y.copy()
    if not len(problem.unlabelled):
        return groups
    levels = zip(HEIGHTS, linkage_cuts(rows, y, HEIGHTS), strict=True)
    cuts = [_cut(problem, height, cut[y < 0]) for height, cut in levels][::-1]  # the coarsest first
    _, centres, sizes = _too_fine(cuts, n_groups or _rough_count(problem, cuts))
    if (missing := (n_groups or 1) - len(centres)) > 0:
        extra = problem.start(missing, np.random.default_rng(seed))[problem.n_seen :]
        centres, sizes = np.concatenate([centres, extra]), np.r_[sizes, np.ones(missing)]
    stages = _prune(problem, _stage(problem, centres, sizes), n_groups)
    groups[y < 0] = (list(stages)[-1] if n_groups else _choose(_while_promising(stages))).groups
    return groups


def _cut(problem: Problem, height: float, groups: np.ndarray) -> Cut:
    """The seen classes, and the other groups that are large enough to be classes."""
    sizes = np.bincount(groups, minlength=problem.n_seen)
    kept = (sizes >= SMALLEST_CLASS) | (np.arange(len(sizes)) < problem.n_seen)
    return Cut(height, problem.means(groups, len(sizes))[0][kept], sizes[kept])


def _stage(problem: Problem, centres: np.ndarray, sizes: np.ndarray) -> Stage:
    """Let every unlabelled row choose among these centres."""
    bonus = SIZE_BONUS * np.log(sizes + SMALLEST_CLASS).astype(np.float32)
    return problem.judge(nearest_centre(problem.unlabelled, centres, bonus), len(centres))


def _rough_count(problem: Problem, cuts: list[Cut]) -> int:
    """The groups in the coarsest of the best cuts. A class is not much wider than the gap between named ones."""
    cosines = problem.class_means @ problem.class_means.T - 2 * np.eye(problem.n_seen)
    gap = np.median(1 - cosines.max(1)) if problem.n_seen else 1
    cuts = [cut for cut in cuts if cut.height <= 2 * gap and len(cut.centres) > 1]
    stages = _while_promising(_stage(problem, cut.centres, cut.sizes) for cut in cuts)
    best = max((stage.silhouette for stage in stages), default=0)
    return next((len(stage.centres) for stage in stages if stage.silhouette >= 0.95 * best), 1)


def _too_fine(cuts: list[Cut], count: int) -> Cut:
    """The coarsest cut with a surplus over `count` groups, or else the one with the most."""
    cuts = [cut for cut in cuts if cut.height <= COARSEST_START]
    return max(cuts, key=lambda cut: min(len(cut.centres), SURPLUS * count + 5))


def _prune(problem: Problem, stage: Stage, n_groups: int | None) -> Iterator[Stage]:
    """Yield ever fewer groups, down to `n_groups` or to the seen classes alone.

    A group's worth is its lead per row, so that size is no argument; but one smaller than most has less.
    """
    yield stage
    while (surplus := len(stage.centres) - (n_groups or max(problem.n_seen, 1))) > 0:
        small = SMALLEST_CLASS + np.quantile(stage.won[: problem.n_seen or None], 0.25)
        kept = survivors(stage, stage.gain / (stage.won + small), surplus // (5 if n_groups else 14), surplus)
        stage = _stage(problem, stage.centres[kept], stage.won[kept])
        yield stage


def _while_promising(stages: Iterable[Stage]) -> list[Stage]:
    kept: list[Stage] = []
    for stage in stages:
        if stage.silhouette < GIVE_UP * max((each.silhouette for each in kept if _is_credible(each)), default=0):
            break
        kept.append(stage)
    return kept


def _is_credible(stage: Stage) -> bool:
    """Whether the labels allow it: hardly any of its free centres may hold a part of a seen class."""
    return (~stage.is_new).sum() <= len(stage.is_new) // 10


def _choose(stages: list[Stage]) -> Stage:
    """The stage of most merit, or a finer one if its new groups stand as far apart as the named classes do."""
    stages = [stage for stage in stages if _is_credible(stage) and len(stage.centres) > 1] or stages[-1:]
    named_lead = _named_lead(max(stages, key=lambda stage: stage.silhouette))
    apart = [stage for stage in stages if _weakest_lead(stage) >= min(SMALLEST_LEAD, named_lead)]
    best = max(apart or stages[-1:], key=_merit)
    return next(stage for stage in stages if stage is best or _weakest_lead(stage) >= named_lead)


def _merit(stage: Stage) -> float:
    """The silhouette, which hardly notices small classes, with a little for each further group.

    Too many groups cost a user less than too few.
    """
    return np.log(max(stage.silhouette, 1e-9)) + np.log(len(stage.centres) + 100) / 4 + 3 * _evidence(stage)


def _evidence(stage: Stage) -> float:
    """The share of the doubt about which rows are labelled that knowing the new groups removes, beyond chance.

    The silhouette alone would merge a novel class into a seen one that is close to it, such as dog into cat.
    """
    counts = np.stack([stage.labelled_won, stage.won])
    everywhere, in_new = counts.sum(1), counts[:, stage.n_seen :] @ stage.is_new
    elsewhere = everywhere - in_new
    explained = _surprise(everywhere) - _surprise(in_new) - _surprise(elsewhere)
    by_chance = 4 * stage.is_new.sum() * elsewhere[1] / everywhere[1]  # from gaps among the labels
    trust = np.interp(everywhere[0] / max(stage.n_seen, 1), LABELS_A_CLASS, (0, 1))
    return trust * max(explained - by_chance, 0) / max(_surprise(everywhere), 1)


def _surprise(counts: np.ndarray) -> float:
    """The nats that it takes to say which rows are labelled, given the (2,) numbers of labelled and unlabelled ones."""
    return float(-xlogy(counts, counts / max(counts.sum(), 1)).sum())


def _named_lead(stage: Stage) -> float:
    leads = stage.lead[: stage.n_seen][stage.won[: stage.n_seen] > 0]
    return float(np.median(leads)) if len(leads) else np.inf


def _weakest_lead(stage: Stage) -> float:
    """The mean lead of the weakest tenth of the new groups."""
    leads = np.sort(stage.lead[stage.n_seen :])
    return float(leads[: max(1, len(leads) // 10)].mean()) if len(leads) else np.inf
