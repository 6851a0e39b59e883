"""`Sorter`: name a whole collection of feature vectors, a page at a time."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from combemb_lib.checks import check_number
from combemb_lib.collection.sorter import audit
from combemb_lib.collection.sorter.beliefs import Beliefs, in_chunks
from combemb_lib.collection.sorter.decisions import Decisions, checked_rows
from combemb_lib.collection.sorter.groups import proposed_groups, split_rows
from combemb_lib.collection.sorter.pager import Page, Pager
from combemb_lib.collection.sorter.space import Neighbourhoods, Space, cosines
from combemb_lib.collection.sorter.verdicts import Verdicts, judge_collection, judge_later
from combemb_lib.discovery.neighbours import nearest_neighbours


class Sorter:
    """Offers pages of rows to confirm, learns from the answers, and suggests a name for every other row.

    Names are whole numbers from 0, with gaps allowed; -1 means none. Suggestions depend on the features and the
    decisions alone, never on the order in which those were made.

    features: (N, D).
    y: (N,) the confirmed names; by default none.
    unticked: (K, 2) pairs of a row and a name that it does not have.
    discarded: rows that are junk. They are never offered or learnt from.
    rejected: the rows of unnamed groups that are no class. They are not proposed as one again.
    space: the `space` of an earlier sorter of the same features, which saves most of the time to start.
    """

    def __init__(
        self,
        features: np.ndarray,
        y: ArrayLike | None = None,
        unticked: ArrayLike = (),
        discarded: ArrayLike = (),
        rejected: ArrayLike = (),
        space: Space | None = None,
    ) -> None:
        features = check_array(features, dtype=np.float32, input_name="features")
        self._decisions = Decisions.checked(len(features), y, unticked, discarded, rejected)
        self.space = space or Space.fit(features)
        if (shape := (len(self.space.neighbours), len(self.space.metric.centre))) != features.shape:
            raise ValueError(f"That space was made from features of shape {shape}, not {features.shape}.")
        points = self.space.metric(features)
        self._collection = Neighbourhoods.among(points, points, self.space.neighbours, self.space.similarity)
        self._pager = Pager(len(features))

    # Deciding.

    @property
    def y(self) -> np.ndarray:
        return self._decisions.y

    @property
    def unticked(self) -> np.ndarray:
        return self._decisions.unticked

    @property
    def discarded(self) -> np.ndarray:
        return self._decisions.discarded

    @property
    def rejected(self) -> np.ndarray:
        return self._decisions.rejected

    def answer(self, name: int, yes: ArrayLike = (), no: ArrayLike = ()) -> None:
        """The rows `yes` are `name`, whatever they were before, and the rows `no` are not."""
        check_number("name", name, whole=True)
        self._decide(self._decisions.answered(name, self._rows("yes", yes), self._rows("no", no)))

    def discard(self, rows: ArrayLike) -> None:
        self._decide(replace(self._decisions, discarded=np.union1d(self.discarded, self._rows("rows", rows))))

    def reject(self, rows: ArrayLike) -> None:
        self._decide(replace(self._decisions, rejected=np.union1d(self.rejected, self._rows("rows", rows))))

    def restore(
        self, y: ArrayLike | None, unticked: ArrayLike = (), discarded: ArrayLike = (), rejected: ArrayLike = ()
    ) -> None:
        """Replace every decision, at the cost of one answer. This is how to undo, rename and merge."""
        self._decide(Decisions.checked(len(self.y), y, unticked, discarded, rejected))

    def skip(self, rows: ArrayLike) -> None:
        """Offer `rows` again only when nothing else is left."""
        self._pager.skip(self._rows("rows", rows))

    # Asking.

    def next_page(self, size: int = 24) -> Page:
        """Up to `size` unconfirmed rows, likeliest first, and the name on offer. It is empty when none are left."""
        check_number("size", size, 1, whole=True)
        return self._pager.next_page(self._beliefs, size)

    def grow(self, row: int, size: int = 24) -> Page:
        """`row` and its closest unconfirmed look-alikes, under its confirmed or likeliest name."""
        check_number("row", row, 0, len(self.y) - 1, whole=True)
        check_number("size", size, 1, whole=True)
        others, points = np.setdiff1d(self._decisions.unconfirmed, row), self._collection.points
        closest = others[np.argsort(-(points @ points[row])[others], kind="stable")[: size - 1]]
        name = self.y[row]
        if name < 0:
            name = self._decisions.column_names[self._beliefs.of_rows(np.array([row])).argmax()]
        return Page(np.r_[row, closest], int(name))

    # What it believes.

    @property
    def suggestions(self) -> np.ndarray:
        """(N,) the confirmed or suggested names; -1 on discarded rows and where a new class is likelier."""
        return self._verdicts.names

    @property
    def confidence(self) -> np.ndarray:
        """(N,) the chance that each suggestion is right: 1 on confirmed rows, 0 on discarded ones."""
        return self._verdicts.confidence

    @property
    def expected_wrong(self) -> float:
        """How many unconfirmed rows probably lack the right name."""
        chances = self._beliefs.pool_chances
        wrong = 1 - chances[:, :-1].max(1, initial=0)
        return float(wrong.sum()) * len(self._decisions.unconfirmed) / max(len(chances), 1)

    def probability(self, rows: ArrayLike, name: int) -> np.ndarray:
        """The chance that each of `rows` is `name`, or for -1 something new. A row's own label is not counted."""
        chunks, column = in_chunks(self._rows("rows", rows)), self._decisions.column_names == name
        return np.concatenate([self._beliefs.of_rows(chunk) @ column for chunk in chunks])

    def members(self, name: int) -> np.ndarray:
        """The unconfirmed rows suggested as `name`, likeliest first."""
        rows = self._decisions.unconfirmed[self.suggestions[self._decisions.unconfirmed] == name]
        return rows[np.argsort(-self.confidence[rows], kind="stable")]

    def groups(self) -> list[np.ndarray]:
        """The proposed new classes, largest first, each with its most typical row first."""
        return list(self._groups)

    def split(self, name: int, parts: int = 2) -> list[np.ndarray]:
        """The rows confirmed or suggested as `name`, in up to `parts` clusters, largest first. Nothing changes."""
        check_number("parts", parts, 1, whole=True)
        rows = np.flatnonzero((self.suggestions == name) & self._decisions.is_kept)
        return split_rows(self._collection.points, rows, parts)

    # Second looks.

    def suspects(self) -> audit.Suspects:
        """The confirmed rows that look far more like another class, worst first, with that name and its chance."""
        return audit.suspects(self._second_opinion, self._decisions)

    def confusions(self) -> list[audit.Confusion]:
        """(name, other, share) where that share of the rows confirmed as `name` look like `other`; worst first."""
        return audit.confusions(self._second_opinion, self._decisions)

    def strays(self, count: int = 24) -> np.ndarray:
        """The rows least like any other, oddest first."""
        check_number("count", count, whole=True)
        return audit.strays(self._collection.density, self._decisions, count)

    def duplicates(self) -> list[np.ndarray]:
        """Sets of rows that are nearly the same, largest first."""
        return audit.duplicates(self.space.originals, self._decisions)

    # Later rows.

    def classify(self, features: np.ndarray) -> Verdicts:
        """For (Q, D) later rows, their names, -1 for something new, and the chance that each is right."""
        return judge_later(self._beliefs, self._points_of(features))

    def look_alikes(self, features: np.ndarray, k: int = 20) -> tuple[np.ndarray, np.ndarray]:
        """For (Q, D) rows, the (Q, k) closest rows that are not discarded, and their cosines."""
        check_number("k", k, 1, whole=True)
        points, kept = self._points_of(features), np.flatnonzero(self._decisions.is_kept)
        rows = kept[nearest_neighbours(points, self._collection.points[kept], k)]
        return rows, cosines(points, self._collection.points, rows)

    # Worked out on first use after each decision.

    def _decide(self, decisions: Decisions) -> None:
        self._pager.notice(decisions)
        self._decisions = decisions
        for name, attribute in vars(Sorter).items():
            if isinstance(attribute, cached_property):
                vars(self).pop(name, None)

    @cached_property
    def _beliefs(self) -> Beliefs:
        return Beliefs(self._collection, self._decisions)

    @cached_property
    def _verdicts(self) -> Verdicts:
        return judge_collection(self._beliefs)

    @cached_property
    def _groups(self) -> list[np.ndarray]:
        return proposed_groups(self._beliefs, self._verdicts)

    @cached_property
    def _second_opinion(self) -> audit.SecondOpinion:
        return audit.SecondOpinion.of(self._beliefs)

    def _rows(self, name: str, rows: ArrayLike) -> np.ndarray:
        return checked_rows(name, rows, len(self.y))

    def _points_of(self, features: np.ndarray) -> np.ndarray:
        features, width = check_array(features, dtype=np.float32, input_name="features"), len(self.space.metric.centre)
        if features.shape[1] != width:
            raise ValueError(f"This collection has rows of {width} numbers, not {features.shape[1]}.")
        return self.space.metric(features)
