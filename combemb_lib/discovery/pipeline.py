"""`discover`: group partly labelled rows into the seen classes and new ones."""

import numpy as np

from combemb_lib.discovery.borders import fit_borders
from combemb_lib.discovery.clusters import Classifier, Clusters, make_clusters
from combemb_lib.discovery.grouping import add_small_groups, find_groups
from combemb_lib.discovery.kmeans import checked_rows, group_sums, nearest_centre, semi_supervised_kmeans
from combemb_lib.discovery.metric import Metric, Rescaling, learn_metric
from combemb_lib.discovery.neighbours import distinct_rows, smooth
from combemb_lib.discovery.network import distil
from combemb_lib.discovery.samples import sample_rows, thin_crowds

METRIC_WIDTH = 128
SPARE_WIDTH = 20  # class means span fewer dimensions than there are classes; beyond this margin there is only noise
N_NEIGHBOURS = 7
GROUPED_ROWS = 7_000, 30_000  # groups are found among a fifth of the unlabelled rows, within these bounds,
LABELLED_ROWS = 3_000  # and these labelled ones
CLASSIFIED_ROWS = 40_000  # that a linear classifier learns from
ENOUGH_LABELS, PLENTY_OF_LABELS = 20, 60  # a class, for k-means and for a network


def discover(
    embedding: np.ndarray, y: np.ndarray, n_classes: int | None = None, seed: int = 0, refine: bool = True
) -> Clusters:
    """Cluster `embedding` (N, D) into `n_classes`, seen and novel together; the count is estimated if None.

    y: (N,) 0..S-1 or -1. A metric is learnt from labels and neighbours, `find_groups` clusters in it, and a classifier
    draws the decision boundaries. `refine=False` is plain semi-supervised k-means instead.
    """
    rows, y = checked_rows(embedding, y, n_classes)
    count_was_given = n_classes is not None
    if not refine:
        centres = semi_supervised_kmeans(rows, y, n_classes or estimate_class_count(rows, y, seed), seed).centres
        return make_clusters(rows, y, centres, count_was_given)

    metric, mapped, groups = _group(rows, y, n_classes, seed)
    count = n_classes or int(groups.max()) + 1
    labels_a_class = (y >= 0).sum() / max(y.max() + 1, 1)
    if labels_a_class >= ENOUGH_LABELS and _are_even(np.bincount(groups[y < 0], minlength=count)):
        groups = _even_groups(rows, mapped, y, count, seed)

    sums, sizes = group_sums(mapped, groups, count)
    classifier: Classifier = None
    if sizes.all() and count > 1 and labels_a_class >= PLENTY_OF_LABELS and sizes.min() >= PLENTY_OF_LABELS:
        classifier = distil(rows, y, groups, seed)
    elif sizes.all() and count > 1:
        taught = sample_rows(groups, 0, CLASSIFIED_ROWS, np.random.default_rng(seed))
        classifier = fit_borders(mapped[taught], y[taught], groups[taught], penalty=0.2, iterations=25)
    return make_clusters(rows, y, sums / np.maximum(sizes, 1)[:, None], count_was_given, metric, classifier)


def estimate_class_count(embedding: np.ndarray, y: np.ndarray, seed: int = 0) -> int:
    """The number of classes, seen and novel, that `discover` finds in `embedding` (N, D). y: (N,) 0..S-1 or -1."""
    return int(_group(*checked_rows(embedding, y), None, seed)[2].max()) + 1


def grouped_sample(y: np.ndarray, distinct: np.ndarray, rng: np.random.Generator, count: int = 0) -> np.ndarray:
    """Those of the `distinct` rows among which groups are sought."""
    size = max(int(np.clip((y < 0).sum() // 5, *GROUPED_ROWS)), 10 * count)
    return np.sort(distinct[sample_rows(y[distinct], size, LABELLED_ROWS, rng)])


def group_by_sample(
    mapped: np.ndarray,
    y: np.ndarray,
    distinct: np.ndarray,
    sample: np.ndarray,
    count: int | None,
    seed: int,
    n_neighbours: int = N_NEIGHBOURS,
) -> np.ndarray:
    """(N,) groups of unit rows that already have their metric. The `sample` is smoothed and grouped; others follow."""
    smoothed = smooth(mapped[sample], y[sample], n_neighbours) if n_neighbours else mapped[sample]
    most = y.max() + 1 + (y[sample] < 0).sum()
    found = find_groups(smoothed, y[sample], count and min(count, most), seed)

    sums, sizes = group_sums(mapped[sample], found, found.max() + 1)
    groups = np.where(y < 0, nearest_centre(mapped, sums / sizes[:, None]), y)
    groups[sample] = found
    if count is None:
        groups[distinct] = add_small_groups(mapped[distinct], y[distinct], groups[distinct])
    return np.unique(groups, return_inverse=True)[1]


def _group(rows: np.ndarray, y: np.ndarray, count: int | None, seed: int) -> tuple[Metric, np.ndarray, np.ndarray]:
    """A metric, the rows under it, and their groups. Metric and groups are found on a sample of the distinct rows."""
    rng, distinct = np.random.default_rng(seed), distinct_rows(Rescaling.fit(rows)(rows), y)
    sample = grouped_sample(y, distinct, rng, count or 0)
    thinned = sample[thin_crowds(rows[sample], y[sample], rng)]
    metric = learn_metric(rows[thinned], y[thinned]).narrowed(METRIC_WIDTH)
    mapped = metric(rows)
    return metric, mapped, group_by_sample(mapped, y, distinct, sample, count, seed)


def _are_even(sizes: np.ndarray) -> bool:
    """Whether the groups have neither a long tail nor a giant."""
    smallest, small, usual, large, largest = np.quantile(sizes, [0, 0.1, 0.5, 0.9, 1])
    return bool(large < 2.2 * small and smallest > 0.15 * usual and largest < 4 * usual)


def _even_groups(rows: np.ndarray, mapped: np.ndarray, y: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Among even classes, k-means' leaning to equal sizes helps: it parts look-alikes and joins one class's looks.

    The labels' own metric best tells seen from novel. The novel rows are then clustered again, by themselves.
    """
    by_labels = learn_metric(rows, y, from_neighbours=False, seed=seed).narrowed(count + SPARE_WIDTH)
    groups, n_seen = semi_supervised_kmeans(by_labels(rows), y, count, seed).groups, int(y.max()) + 1
    novel = np.flatnonzero(groups >= n_seen)
    if len(novel) > count - n_seen > 1:
        smoothed = smooth(mapped[novel], y[novel], N_NEIGHBOURS)
        groups[novel] = n_seen + semi_supervised_kmeans(smoothed, y[novel], count - n_seen, seed).groups
    return groups
