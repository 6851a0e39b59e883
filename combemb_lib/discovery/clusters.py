"""What `discover` finds, and how it places later rows."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from combemb_lib.discovery.fit import Extents, Members, cluster_doubts, cluster_reach, confidence, distances
from combemb_lib.discovery.kmeans import nearest_centre, squared_distances
from combemb_lib.discovery.metric import Metric
from combemb_lib.discovery.network import Network
from combemb_lib.storage import Storable

Classifier = np.ndarray | Network | None  # (C, d) linear weights, a network, or None for the nearest centre


@dataclass
class Clusters(Storable, stored_as="clusters"):
    """The groups found among N images. Clusters 0..S-1 are the seen classes, and the rest are new."""

    groups: np.ndarray  # (N,) int64
    confidence: np.ndarray  # (N,) float32, the chance that the cluster is right; 1 on labelled rows
    centres: np.ndarray  # (C, d) float32, under `metric` if there is one
    n_seen: int
    count_was_given: bool
    metric: Metric | None = None
    classifier: Classifier = None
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
        rows = self._checked(embedding)
        return _assign(rows, self._mapped(rows), self.centres, self.classifier)

    def classify(self, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The seen class of each later row, or -1 for none of them, and the chance that this answer is right."""
        rows, extents = self._checked(embedding), self._extents()
        mapped = self._mapped(rows)
        groups, table = _assign(rows, mapped, self.centres, self.classifier), distances(mapped, normalize(self.centres))
        # A row of a new cluster is wrongly turned away if its nearest seen class is right.
        classes = np.where(groups < self.n_seen, groups, table[:, : max(self.n_seen, 1)].argmin(1))
        own, excess = np.take_along_axis(table, classes[:, None], 1)[:, 0], extents.excess(rows, classes)
        np.put_along_axis(table, classes[:, None], 2, 1)
        chance = confidence(own, table.min(1), extents.doubts[classes], excess) * (self.n_seen > 0)
        is_known = (groups < self.n_seen) & (excess <= 1)
        return np.where(is_known, classes, -1), np.where(is_known, chance, 1 - chance)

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


def name_clusters(rows: np.ndarray, centres: np.ndarray, y: np.ndarray, count_was_given: bool) -> Clusters:
    """`Clusters` around `centres` that were found without labels. The labelled rows say which are the seen classes."""
    n_seen, labelled = int(y.max()) + 1, y >= 0
    votes = np.zeros((n_seen, len(centres)))
    np.add.at(votes, (y[labelled], nearest_centre(rows[labelled], centres)), 1)
    seen = linear_sum_assignment(votes, maximize=True)[1]
    return make_clusters(rows, y, np.concatenate([centres[seen], np.delete(centres, seen, axis=0)]), count_was_given)


def make_clusters(
    rows: np.ndarray,
    y: np.ndarray,
    centres: np.ndarray,
    count_was_given: bool,
    metric: Metric | None = None,
    classifier: Classifier = None,
) -> Clusters:
    """Assign the rows, and say how well each fits."""
    mapped = metric(rows) if metric else rows
    groups = np.where(y < 0, _assign(rows, mapped, centres, classifier), y)
    as_given, members = (Members(each, y, groups, len(centres)) for each in (rows, mapped))
    extents = Extents(as_given.directions, cluster_reach(groups, as_given), cluster_doubts(mapped, y, groups, members))
    excess = as_given.own / extents.reach[groups]
    sure = np.where(y < 0, confidence(members.own, members.rival_distance, extents.doubts[groups], excess), 1)
    centres = centres if classifier is None else members.directions
    strays = np.flatnonzero((y < 0) & (excess > 1))
    return Clusters(groups, sure, centres, int(y.max()) + 1, count_was_given, metric, classifier, extents, strays)


def _assign(rows: np.ndarray, mapped: np.ndarray, centres: np.ndarray, classifier: Classifier) -> np.ndarray:
    if isinstance(classifier, Network):
        return classifier.assign(rows)
    return squared_distances(mapped, centres).argmin(1) if classifier is None else (mapped @ classifier.T).argmax(1)
