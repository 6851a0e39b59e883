"""Clusters of rows: the new classes on offer, and the parts of a class."""

import numpy as np

from combemb_lib.collection.sorter.beliefs import Beliefs
from combemb_lib.collection.sorter.space import spread
from combemb_lib.collection.sorter.verdicts import Verdicts, in_rejected_group
from combemb_lib.discovery import discover, semi_supervised_kmeans

SURPLUS = 2  # a group is proposed if it probably holds so many more new rows than known ones
SCALE_ROWS = 3_000  # of any kind, clustered with the new ones


def proposed_groups(beliefs: Beliefs, verdicts: Verdicts) -> list[np.ndarray]:
    """The new rows, clustered together with a sample of the rest, which shows how far apart classes lie."""
    decisions, points = beliefs.decisions, beliefs.collection.points
    rows = np.flatnonzero((verdicts.names < 0) & decisions.is_kept & ~in_rejected_group(beliefs))
    if len(rows) <= SURPLUS:
        return []
    others = spread(np.flatnonzero(decisions.is_kept), SCALE_ROWS), decisions.some_of_each(5)
    sample = np.unique(np.concatenate([rows, *others]))
    parts = parts_of(rows, discover(points[sample], decisions.classes[sample]).groups[sample.searchsorted(rows)])
    return [_typical_first(points, part) for part in parts if (2 * verdicts.confidence[part] - 1).sum() > SURPLUS]


def split_rows(points: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    if not len(rows):
        return []
    found = semi_supervised_kmeans(points[rows], np.full(len(rows), -1), min(count, len(rows)))
    return [_typical_first(points, part) for part in parts_of(rows, found.groups)]


def parts_of(rows: np.ndarray, groups: np.ndarray, smallest: int = 1) -> list[np.ndarray]:
    """The `rows` of each group, largest group first."""
    parts = np.split(rows[np.argsort(groups, kind="stable")], np.bincount(groups).cumsum()[:-1])
    return sorted((part for part in parts if len(part) >= smallest), key=len, reverse=True)


def _typical_first(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-points[rows] @ points[rows].sum(0), kind="stable")]
