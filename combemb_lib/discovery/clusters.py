"""`discover`: group partly labelled rows into the seen classes and new ones."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.utils import check_array

from combemb_lib.discovery.borders import fit_borders
from combemb_lib.discovery.count import SPARE_WIDTH, estimate_class_count
from combemb_lib.discovery.kmeans import checked_rows, nearest_centre, semi_supervised_kmeans, squared_distances
from combemb_lib.discovery.metric import Metric, learn_metric
from combemb_lib.storage import Storable


@dataclass
class Clusters(Storable, stored_as="clusters"):
    """The groups found among N images. Clusters 0..S-1 are the seen classes, and the rest are new."""

    groups: np.ndarray  # (N,) int64
    confidence: np.ndarray  # (N,) float32 in [0, 1]; 1 on labelled rows
    centres: np.ndarray  # (C, d) float32, under `metric` if there is one
    n_seen: int
    count_was_given: bool
    metric: Metric | None = None
    classifier: np.ndarray | None = None  # (C, d) linear weights; without them a row joins the nearest centre

    @property
    def n_classes(self) -> int:
        return len(self.centres)

    @property
    def is_novel_cluster(self) -> np.ndarray:
        """(C,) whether each cluster is a new class."""
        return np.arange(self.n_classes) >= self.n_seen

    @property
    def is_novel(self) -> np.ndarray:
        """(N,) whether each image is in a new class."""
        return self.groups >= self.n_seen

    def assign(self, embedding: np.ndarray) -> np.ndarray:
        """The cluster of each later row: (N, D) -> (N,)."""
        rows = check_array(embedding, dtype=np.float32, input_name="embedding")
        width = len(self.metric.centre) if self.metric else self.centres.shape[1]
        if rows.shape[1] != width:
            raise ValueError(f"These clusters were found among rows of {width} numbers, not {rows.shape[1]}.")
        return _logits(self.metric(rows) if self.metric else rows, self.centres, self.classifier).argmax(1)


def discover(
    embedding: np.ndarray, y: np.ndarray, n_classes: int | None = None, seed: int = 0, refine: bool = True
) -> Clusters:
    """Cluster `embedding` (N, D) into `n_classes`, seen and novel together; the count is estimated if None.

    y: (N,) 0..S-1 or -1. This is semi-supervised k-means. With `refine`, the labels also shape the metric before it,
    and redraw the borders between clusters after it.
    """
    rows, y = checked_rows(embedding, y, n_classes)
    count = estimate_class_count(rows, y, seed) if n_classes is None else int(n_classes)
    metric = learn_metric(rows, y, from_neighbours=False).narrowed(count + SPARE_WIDTH) if refine else None
    rows = metric(rows) if metric else rows
    groups, centres = semi_supervised_kmeans(rows, y, count, seed)
    redraws = refine and y.max() >= 0 and len(np.unique(groups)) == count > 1
    classifier = fit_borders(rows, y, groups, penalty=0.2, iterations=25) if redraws else None
    groups, confidence = _decide(_logits(rows, centres, classifier), y)
    return Clusters(groups, confidence, centres, int(y.max()) + 1, n_classes is not None, metric, classifier)


def name_clusters(rows: np.ndarray, centres: np.ndarray, y: np.ndarray, count_was_given: bool) -> Clusters:
    """`Clusters` around `centres` that were found without labels. The labelled rows say which are the seen classes."""
    n_seen, labelled = int(y.max()) + 1, y >= 0
    votes = np.zeros((n_seen, len(centres)))
    np.add.at(votes, (y[labelled], nearest_centre(rows[labelled], centres)), 1)
    seen = linear_sum_assignment(votes, maximize=True)[1]
    centres = np.concatenate([centres[seen], np.delete(centres, seen, axis=0)])
    return Clusters(*_decide(_logits(rows, centres, None), y), centres, n_seen, count_was_given)


def _logits(rows: np.ndarray, centres: np.ndarray, classifier: np.ndarray | None) -> np.ndarray:
    return -squared_distances(rows, centres) if classifier is None else rows @ classifier.T


def _decide(logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster and its softmax share, at the temperature that predicts the accuracy on labelled rows."""
    logits, sharpness = logits / (np.abs(logits.max(1)).mean() + 1e-9), 4.0
    if len(labelled := np.flatnonzero(y >= 0)):
        sample = np.random.default_rng(0).permutation(labelled)[:2000]
        accuracy = ((logits[sample].argmax(1) == y[sample]).sum() + 1) / (len(sample) + 2)
        tried = np.geomspace(0.5, 32, 19).tolist()
        sharpness = min(tried, key=lambda scale: abs(softmax(scale * logits[sample], axis=1).max(1).mean() - accuracy))
    confidence = softmax(sharpness * logits, axis=1).max(1)
    return np.where(y < 0, logits.argmax(1), y), np.where(y < 0, confidence, np.float32(1))
