"""How many classes are there?

GCD's estimator reruns plain k-means for many counts and keeps the best accuracy on the labelled rows. Here one pruning
search passes through the counts. The labels rule out stages in which free centres hold pieces of seen classes, and
`_merit` picks among the rest. Its weights were chosen on random class subsets.
"""

import numpy as np
from scipy.special import xlogy

from combemb_lib.discovery.kmeans import Stage, checked_rows, search
from combemb_lib.discovery.metric import learn_metric

SPARE_WIDTH = 20  # class means span fewer dimensions than there are classes; beyond this margin there is only noise
EVIDENCE_WEIGHT, CHANCE_EVIDENCE, PARSIMONY = 3.0, 4.0, 0.25
LABELS_A_CLASS = (7, 30)  # with fewer, new clusters can simply avoid the labels, and the silhouette decides alone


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
        best = max(credible, key=_merit, default=None)
        count = max(fewest, n_seen + int(best.is_new.sum())) if best else fewest
        if count <= 1.25 * guess:
            return count
        guess = count  # many more classes than expected: look again, with more centres and dimensions
    return fewest


def _merit(stage: Stage) -> float:
    """Compact clusters, few of them, and new ones that explain where the labels are missing.

    The silhouette alone would merge a novel class into a seen one that is close to it, such as dog into cat.
    """
    if len(stage.centres) == 1:  # it has no silhouette, and is the answer only when nothing else is credible
        return -np.inf
    n_seen = len(stage.centres) - len(stage.is_new)
    in_new = stage.won[:, n_seen:] @ stage.is_new
    everywhere = stage.won.sum(1)
    elsewhere = everywhere - in_new
    explained = _surprise(everywhere) - _surprise(in_new) - _surprise(elsewhere)
    by_chance = CHANCE_EVIDENCE * stage.is_new.sum() * elsewhere[1] / everywhere[1]  # from gaps among the labels
    evidence = max(explained - by_chance, 0) / max(_surprise(everywhere), 1)
    trust = np.interp(everywhere[0] / max(n_seen, 1), LABELS_A_CLASS, (0, 1))
    correction = EVIDENCE_WEIGHT * evidence - PARSIMONY * np.log(len(stage.centres))
    return np.log(max(stage.silhouette, 1e-9)) + trust * correction


def _surprise(counts: np.ndarray) -> float:
    """The nats that it takes to say which rows are labelled, given the (2,) numbers of labelled and unlabelled ones."""
    return float(-xlogy(counts, counts / max(counts.sum(), 1)).sum())
