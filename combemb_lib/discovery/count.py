"""How many classes are there?

GCD's estimator reruns plain k-means for many counts and keeps the best accuracy on the labelled rows, a score that
barely depends on the novel classes. Here one pruning search passes through every count. The labels rule out clusters
that are pieces of seen classes, and the silhouette picks among the stages that remain.
"""

import numpy as np

from combemb_lib.discovery.kmeans import checked_rows, search
from combemb_lib.metric import learn_metric

SPARE_WIDTH = 20  # class means span fewer dimensions than there are classes; beyond this margin there is only noise


def estimate_class_count(embedding: np.ndarray, y: np.ndarray, seed: int = 0) -> int:
    """The number of classes, seen and novel, among the rows of `embedding` (N, D). y: (N,) 0..S-1 or -1.

    A novel class needs three rows or more. Two novel classes that overlap tend to count as one.
    """
    rows, y = checked_rows(embedding, y)
    n_seen, n_unlabelled = int(y.max()) + 1, int((y < 0).sum())
    metric = learn_metric(rows, y, from_neighbours=False)
    fewest, guess = max(n_seen, 1), n_seen + 15
    while n_unlabelled >= 4:
        stages = search(metric.narrowed(guess + SPARE_WIDTH)(rows), y, 2 * guess + 10, fewest, seed)
        credible = [stage for stage in stages if (~stage.is_new).sum() <= len(stage.is_new) // 10]
        # One cluster has no silhouette; it is the answer only when nothing else is credible.
        best = max(credible, key=lambda stage: stage.silhouette if len(stage.centres) > 1 else -1, default=None)
        count = max(fewest, n_seen + int(best.is_new.sum())) if best else fewest
        if count <= 1.25 * guess:
            return count
        guess = count  # many more classes than expected: look again, with more centres and dimensions
    return fewest
