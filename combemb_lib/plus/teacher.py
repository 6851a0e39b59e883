"""CombEmbPlus's teacher: several clusterings of the training rows into the seen classes and new ones."""

import numpy as np

from combemb_lib.discovery import semi_supervised_kmeans
from combemb_lib.discovery.kmeans import nearest_centre
from combemb_lib.discovery.neighbours import distinct_rows
from combemb_lib.discovery.pipeline import group_by_sample, grouped_sample
from combemb_lib.discovery.samples import sample_rows

SURPLUS = 1.3  # the finest clustering has this many times the estimated classes
FURTHER_CLUSTERS = 1000  # about so many at most in the later clusterings together, since time grows with them
_CLUSTERED_ROWS = 30_000  # unlabelled, and as many labelled


def cluster_several_ways(
    rows: np.ndarray, labels: np.ndarray, n_clusterings: int = 4, n_neighbours: int = 7, seed: int = 0
) -> np.ndarray:
    """(up to n_clusterings, N): the cluster of each of the (N, d) unit rows, seen classes first. labels: 0..S-1 or -1.

    The first is `discover`'s grouping, which suits classes of any size and counts them. Any one clustering is wrong
    about a class or two, so k-means adds others, which differ in seed and count. With 0, one holds the seen classes.
    """
    rng, distinct = np.random.default_rng(seed), distinct_rows(rows, labels)
    sample = distinct[sample_rows(labels[distinct], _CLUSTERED_ROWS, _CLUSTERED_ROWS, rng)]

    def kmeans(count: int, seed: int) -> np.ndarray:
        centres = semi_supervised_kmeans(rows[sample], labels[sample], count, seed).centres
        return np.unique(np.where(labels < 0, nearest_centre(rows, centres), labels), return_inverse=True)[1]

    n_seen = int(labels.max()) + 1
    if not n_clusterings:
        return kmeans(max(n_seen, 1), seed)[None]
    first = group_by_sample(rows, labels, distinct, grouped_sample(labels, distinct, rng), None, seed, n_neighbours)
    n_classes = first.max() + 1
    fewest = min(max(n_classes - 1, n_seen + 1), n_classes)  # an estimate that is one too high splits a class
    counts = np.geomspace(SURPLUS * n_classes, fewest, min(n_clusterings - 1, FURTHER_CLUSTERS // n_classes))
    counts = counts.astype(int).clip(max=n_seen + (labels[sample] < 0).sum())
    return np.stack([first, *(kmeans(count, seed + which) for which, count in enumerate(counts))])
