"""`discover`: group partly labelled rows into the seen classes and new ones."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from combemb_lib.discovery.borders import fit_borders
from combemb_lib.discovery.fit import Extents, Members, confidence, distances, fit_extents
from combemb_lib.discovery.grouping import find_groups
from combemb_lib.discovery.kmeans import (
    checked_rows,
    group_sums,
    nearest_centre,
    sample_rows,
    semi_supervised_kmeans,
    squared_distances,
)
from combemb_lib.discovery.metric import Metric, learn_metric
from combemb_lib.discovery.neighbours import distinct_rows, smooth
from combemb_lib.storage import Storable

METRIC_WIDTH = 128
N_NEIGHBOURS = 7
GROUPED_ROWS = (10_000, 30_000)  # the groups are found among a quarter of the unlabelled rows, within these bounds
CLASSIFIED_ROWS = 30_000


@dataclass
class Clusters(Storable, stored_as="clusters"):
    """The groups found among N images. Clusters 0..S-1 are the seen classes, and the rest are new."""

    groups: np.ndarray  # (N,) int64
    confidence: np.ndarray  # (N,) float32, the chance that the cluster is right; 1 on labelled rows
    centres: np.ndarray  # (C, d) float32, under `metric` if there is one
    n_seen: int
    count_was_given: bool
    metric: Metric | None = None
    classifier: np.ndarray | None = None  # (C, d) linear weights; without them a row joins the nearest centre
    extents: Extents | None = None
    strays: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # the rows that fit no cluster

    @property
    def n_classes(self) -> int:
        return len(self.centres)

    @property
    def is_novel_cluster(self) -> np.ndarray:
        """(C,) whether each cluster is a new class."""
        return np.arange(self.n_classes) >= self.n_seen

    @property
    def is_stray(self) -> np.ndarray:
        """(N,) whether each image fits no cluster. `groups` then holds the nearest one."""
        return np.isin(np.arange(len(self.groups)), self.strays)

    @property
    def is_novel(self) -> np.ndarray:
        """(N,) whether each image is of no seen class: it is in a new cluster, or a stray."""
        return (self.groups >= self.n_seen) | self.is_stray

    def assign(self, embedding: np.ndarray) -> np.ndarray:
        """The cluster of each later row: (N, D) -> (N,)."""
        return _nearest(self._mapped(self._checked(embedding)), self.centres, self.classifier)

    def classify(self, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The seen class of each later row, or -1 for none of them, and the chance that this answer is right."""
        rows, groups, each = self._checked(embedding), self.assign(embedding), np.arange(len(embedding))
        excess, table = self._extents().excess(rows, groups), distances(self._mapped(rows), normalize(self.centres))
        is_known, own = (groups < self.n_seen) & (excess <= 1), table[each, groups]
        # A row of a new cluster is still "none of these" if it belongs in another new one.
        table[each, groups] = table[groups >= self.n_seen, self.n_seen :] = np.inf
        rival = table.min(1)
        sure = np.where(groups < self.n_seen, confidence(own, rival, excess), 1 - confidence(rival, own, 1e-3))
        return np.where(is_known, groups, -1), np.where(is_known | (groups >= self.n_seen), sure, 1 - sure)

    def novelty(self, embedding: np.ndarray) -> np.ndarray:
        """(N,) higher where a later row is far from every seen class, and more so if a new cluster is nearer."""
        rows, seen = self._checked(embedding), slice(self.n_seen)
        as_given = distances(rows, self._extents().directions[seen]).min(1, initial=2)
        table = distances(self._mapped(rows), normalize(self.centres))
        to_seen = table[:, seen].min(1, initial=2)
        return np.log(as_given) + np.log(to_seen) / 3 + np.log(to_seen / table.min(1)) / 2

    def _checked(self, embedding: np.ndarray) -> np.ndarray:
        rows = check_array(embedding, dtype=np.float32, input_name="embedding")
        width = len(self.metric.centre) if self.metric else self.centres.shape[1]
        if rows.shape[1] != width:
            raise ValueError(f"These clusters were found among rows of {width} numbers, not {rows.shape[1]}.")
        return rows

    def _mapped(self, rows: np.ndarray) -> np.ndarray:
        return self.metric(rows) if self.metric else rows

    def _extents(self) -> Extents:
        if self.extents is None:
            raise ValueError("These clusters were saved without their extents. Call discover again, then save.")
        return self.extents


def discover(
    embedding: np.ndarray, y: np.ndarray, n_classes: int | None = None, seed: int = 0, refine: bool = True
) -> Clusters:
    """Cluster `embedding` (N, D) into `n_classes`, seen and novel together; the count is estimated if None.

    y: (N,) 0..S-1 or -1. A metric is learnt from labels and neighbours, `find_groups` clusters in it, and a linear
    classifier draws the decision boundaries. `refine=False` is plain semi-supervised k-means instead.
    """
    rows, y = checked_rows(embedding, y, n_classes)
    count_was_given = n_classes is not None
    if not refine:
        centres = semi_supervised_kmeans(rows, y, n_classes or estimate_class_count(rows, y, seed), seed).centres
        return _describe(rows, y, centres, count_was_given)
    metric = learn_metric(rows, y, seed=seed).narrowed(METRIC_WIDTH)
    mapped = metric(rows)
    sample, found = _group_a_sample(mapped, y, n_classes, seed)
    sums, sizes = group_sums(mapped[sample], found, n_classes or found.max() + 1)
    centres = sums / np.maximum(sizes, 1)[:, None]
    if not sizes.all() or len(sizes) == 1:
        return _describe(rows, y, centres, count_was_given, metric)
    groups = np.where(y < 0, nearest_centre(mapped, centres), y)
    groups[sample] = found
    taught = np.union1d(sample, sample_rows(y, CLASSIFIED_ROWS, CLASSIFIED_ROWS, np.random.default_rng(seed)))
    classifier = fit_borders(mapped[taught], y[taught], groups[taught], penalty=0.2, iterations=25)
    return _describe(rows, y, centres, count_was_given, metric, classifier)


def estimate_class_count(embedding: np.ndarray, y: np.ndarray, seed: int = 0) -> int:
    """The number of classes, seen and novel, that `discover` finds in `embedding` (N, D). y: (N,) 0..S-1 or -1."""
    rows, y = checked_rows(embedding, y)
    mapped = learn_metric(rows, y, seed=seed).narrowed(METRIC_WIDTH)(rows)
    return int(_group_a_sample(mapped, y, None, seed)[1].max()) + 1


def name_clusters(rows: np.ndarray, centres: np.ndarray, y: np.ndarray, count_was_given: bool) -> Clusters:
    """`Clusters` around `centres` that were found without labels. The labelled rows say which are the seen classes."""
    n_seen, labelled = int(y.max()) + 1, y >= 0
    votes = np.zeros((n_seen, len(centres)))
    np.add.at(votes, (y[labelled], nearest_centre(rows[labelled], centres)), 1)
    seen = linear_sum_assignment(votes, maximize=True)[1]
    return _describe(rows, y, np.concatenate([centres[seen], np.delete(centres, seen, axis=0)]), count_was_given)


def _group_a_sample(rows: np.ndarray, y: np.ndarray, count: int | None, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a sample of the distinct unit rows, and their groups."""
    size = max(int(np.clip((y < 0).sum() // 4, *GROUPED_ROWS)), 4 * (count or 0))
    distinct = distinct_rows(rows, y)
    sample = np.sort(distinct[sample_rows(y[distinct], size, 6000, np.random.default_rng(seed))])
    count = count and min(count, y.max() + 1 + (y[sample] < 0).sum())
    groups = find_groups(smooth(rows[sample], y[sample], N_NEIGHBOURS, seed), y[sample], count, seed)
    return sample, groups if count else np.unique(groups, return_inverse=True)[1]


def _describe(
    rows: np.ndarray,
    y: np.ndarray,
    centres: np.ndarray,
    count_was_given: bool,
    metric: Metric | None = None,
    classifier: np.ndarray | None = None,
) -> Clusters:
    """Assign the rows, and say how well each fits."""
    mapped = metric(rows) if metric else rows
    groups = np.where(y < 0, _nearest(mapped, centres, classifier), y)
    extents, excess = fit_extents(rows, y, groups, len(centres))
    members = Members(mapped, y, groups, len(centres))
    sure = np.where(y < 0, confidence(members.own, members.rival_distance, excess), np.float32(1))
    centres = centres if classifier is None else members.directions
    strays = np.flatnonzero((y < 0) & (excess > 1))
    return Clusters(groups, sure, centres, int(y.max()) + 1, count_was_given, metric, classifier, extents, strays)


def _nearest(rows: np.ndarray, centres: np.ndarray, classifier: np.ndarray | None) -> np.ndarray:
    return squared_distances(rows, centres).argmin(1) if classifier is None else (rows @ classifier.T).argmax(1)
