"""`Sorter`: name a whole collection of feature vectors, a page at a time."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.utils import check_array

from combemb_lib.checks import check_number
from combemb_lib.collection.beliefs import Beliefs
from combemb_lib.collection.decisions import Decisions, checked_rows
from combemb_lib.collection.space import Space, cosines
from combemb_lib.discovery.neighbours import nearest_neighbours


class Page(NamedTuple):
    rows: np.ndarray
    name: int


class Sorter:
    """Offers pages of rows to confirm, learns from the answers, and suggests a name for every other row."""

    def __init__(
        self,
        features: ArrayLike,
        y: ArrayLike | None = None,
        unticked: ArrayLike = (),
        discarded: ArrayLike = (),
        rejected: ArrayLike = (),
        space: Space | None = None,
    ) -> None:
        features = check_array(features, dtype=np.float32, input_name="features")
        self._decisions = Decisions.checked(len(features), y, unticked, discarded, rejected)
        self.space = space or Space.fit(features)
        self._points, self._skipped = self.space.metric(features), np.zeros(len(features), bool)

    y = property(lambda self: self._decisions.y)
    unticked = property(lambda self: self._decisions.unticked)
    discarded = property(lambda self: self._decisions.discarded)
    rejected = property(lambda self: self._decisions.rejected)

    def restore(
        self, y: ArrayLike | None, unticked: ArrayLike = (), discarded: ArrayLike = (), rejected: ArrayLike = ()
    ) -> None:
        self._decide(Decisions.checked(len(self.y), y, unticked, discarded, rejected))

    def answer(self, name: int, yes: ArrayLike = (), no: ArrayLike = ()) -> None:
        check_number("name", name, whole=True)
        self._decide(self._decisions.answered(name, self._rows(yes), self._rows(no)))

    def discard(self, rows: ArrayLike) -> None:
        self._decide(replace(self._decisions, discarded=np.union1d(self.discarded, self._rows(rows))))

    def reject(self, rows: ArrayLike) -> None:
        self._decide(replace(self._decisions, rejected=np.union1d(self.rejected, self._rows(rows))))

    def skip(self, rows: ArrayLike) -> None:
        self._skipped[self._rows(rows)] = True

    def next_page(self, size: int = 24) -> Page:
        rows = self._decisions.unconfirmed
        if not self._skipped[rows].all():
            rows = rows[~self._skipped[rows]]
        if not len(rows):
            return Page(rows, -1)
        for group in self.groups():
            if len(group := group[np.isin(group, rows)]):
                return Page(group[:size], -1)
        rows = rows[np.argsort(-self.confidence[rows])]
        name = int(self.suggestions[rows[0]])
        return Page(rows[self.suggestions[rows] == name][:size], name)

    def probability(self, rows: ArrayLike, name: int) -> np.ndarray:
        return self._beliefs.of_rows(self._rows(rows)) @ (self._names == name)

    @cached_property
    def _verdict(self) -> tuple[np.ndarray, np.ndarray]:
        rows, kept = self._decisions.unconfirmed, self._decisions.is_kept
        names, confidence = np.where(kept, self.y, -1), kept.astype(np.float32)
        table = self._beliefs.of_rows(rows)
        table[np.isin(rows, self.rejected), -1] = 0
        names[rows], confidence[rows] = self._names[table.argmax(1)], table.max(1)
        return names, confidence

    suggestions = property(lambda self: self._verdict[0])
    confidence = property(lambda self: self._verdict[1])

    @property
    def expected_wrong(self) -> float:
        return float((1 - self.confidence * (self.suggestions >= 0))[self._decisions.unconfirmed].sum())

    def groups(self) -> list[np.ndarray]:
        rows = np.setdiff1d(self.members(-1), self.rejected)[:2000]
        if len(rows) < 3:
            return []
        parts = AgglomerativeClustering(None, metric="cosine", linkage="average", distance_threshold=0.65)
        return _sets(rows, parts.fit_predict(self._points[rows]), 3)

    def members(self, name: int) -> np.ndarray:
        rows = self._decisions.unconfirmed[self.suggestions[self._decisions.unconfirmed] == name]
        return rows[np.argsort(-self.confidence[rows], kind="stable")]

    def grow(self, row: int, size: int = 24) -> Page:
        rows = np.setdiff1d(self._decisions.unconfirmed, row)
        rows = rows[np.argsort(-(self._points @ self._points[row])[rows])]
        return Page(np.r_[row, rows[: size - 1]], int(self.suggestions[row]))

    def split(self, name: int, parts: int = 2) -> list[np.ndarray]:
        rows = np.flatnonzero(self.suggestions == name)
        return _sets(rows, KMeans(min(parts, len(rows)), random_state=0).fit_predict(self._points[rows]), 1)

    def suspects(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self._decisions.labelled
        table = self._beliefs.of_rows(rows)
        better, chance = self._names[table.argmax(1)], table.max(1)
        order = np.argsort(-chance)
        order = order[((better != self.y[rows]) & (better >= 0) & (chance > 0.5))[order]]
        return rows[order], better[order], chance[order]

    def strays(self, count: int = 24) -> np.ndarray:
        rows = np.argsort(self.space.similarity[:, :5].sum(1))
        return rows[self._decisions.is_kept[rows]][:count]

    def duplicates(self) -> list[np.ndarray]:
        rows, ranks = np.nonzero(self.space.similarity > 0.97)
        edges = csr_array((np.ones(len(rows)), (rows, self.space.neighbours[rows, ranks])), (len(self.y),) * 2)
        kept = np.flatnonzero(self._decisions.is_kept)
        return _sets(kept, connected_components(edges)[1][kept], 2)

    def confusions(self) -> list[tuple[int, int, float]]:
        rows = self._decisions.labelled
        guesses = self._names[self._beliefs.of_rows(rows).argmax(1)]
        pairs, counts = np.unique(np.c_[self.y[rows], guesses], axis=0, return_counts=True)
        found = [
            (int(a), int(b), float(n / (self.y == a).sum()))
            for (a, b), n in zip(pairs, counts, strict=True)
            if a != b >= 0
        ]
        return sorted(found, key=lambda pair: -pair[2])

    def classify(self, features: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        table = self._beliefs.of_later(self.space.metric(np.asarray(features)), *self.look_alikes(features, 16))
        return self._names[table.argmax(1)], table.max(1)

    def look_alikes(self, features: ArrayLike, k: int = 20) -> tuple[np.ndarray, np.ndarray]:
        points, kept = self.space.metric(np.asarray(features)), np.flatnonzero(self._decisions.is_kept)
        rows = kept[nearest_neighbours(points, self._points[kept], k)]
        return rows, cosines(points, self._points, rows)

    @cached_property
    def _beliefs(self) -> Beliefs:
        return Beliefs(self._points, self.space, self._decisions)

    @property
    def _names(self) -> np.ndarray:
        return np.r_[self._decisions.names, -1]

    def _rows(self, rows: ArrayLike) -> np.ndarray:
        return checked_rows("rows", rows, len(self.y))

    def _decide(self, decisions: Decisions) -> None:
        self._decisions = decisions
        for stale in "_beliefs", "_verdict":
            vars(self).pop(stale, None)


def _sets(rows: np.ndarray, parts: np.ndarray, fewest: int) -> list[np.ndarray]:
    sizes = np.bincount(parts)
    return [rows[parts == part] for part in np.argsort(-sizes, kind="stable") if sizes[part] >= fewest]
