"""What the reviewer has decided about the rows of a collection, as checked arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Decisions:
    """Never changed in place, so what is worked out from them can be cached."""

    y: np.ndarray  # (N,) the confirmed name, or -1
    unticked: np.ndarray  # (K, 2) a row and a name that it does not have
    discarded: np.ndarray  # rows that are junk
    rejected: np.ndarray  # rows of unnamed groups that are no class

    @classmethod
    def checked(
        cls, n_rows: int, y: ArrayLike | None, unticked: ArrayLike, discarded: ArrayLike, rejected: ArrayLike
    ) -> Self:
        y = np.full(n_rows, -1) if y is None else whole_numbers("y", y)
        if y.shape != (n_rows,) or y.min() < -1:
            raise ValueError(
                f"y must hold a name or -1 for each of the {n_rows} rows, not {np.array2string(y, threshold=6)}."
            )
        pairs = whole_numbers("unticked", unticked)
        if pairs.size and (pairs.shape[1:] != (2,) or pairs.min() < 0):
            raise ValueError(f"unticked must hold pairs of a row and a name, not {pairs}.")
        pairs = pairs.reshape(-1, 2)
        checked_rows("unticked", pairs[:, 0], n_rows)
        discarded = np.unique(checked_rows("discarded", discarded, n_rows))
        return cls(y, pairs, discarded, np.unique(checked_rows("rejected", rejected, n_rows)))

    def __post_init__(self) -> None:
        for array in self.y, self.unticked, self.discarded, self.rejected:
            array.setflags(write=False)

    def answered(self, name: int, yes: np.ndarray, no: np.ndarray) -> Self:
        if len(both := np.intersect1d(yes, no)):
            raise ValueError(f"Row {both[0]} is in both yes and no.")
        y = self.y.copy()
        y[no[y[no] == name]] = -1
        y[yes] = name
        outdated = (self.unticked[:, 1] == name) & np.isin(self.unticked[:, 0], np.r_[yes, no])
        unticked = np.r_[self.unticked[~outdated], np.c_[no, np.full(len(no), name)]]
        return replace(self, y=y, unticked=unticked, discarded=np.setdiff1d(self.discarded, yes))

    @cached_property
    def is_kept(self) -> np.ndarray:
        """(N,) whether each row is not discarded."""
        return np.bincount(self.discarded, minlength=len(self.y)) == 0

    @cached_property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.is_kept & (self.y >= 0))

    @cached_property
    def unconfirmed(self) -> np.ndarray:
        return np.flatnonzero(self.is_kept & (self.y < 0))

    @cached_property
    def names(self) -> np.ndarray:
        """(C,) the names in use, in order. A name's position here is its class."""
        return np.unique(self.y[self.labelled])

    @cached_property
    def column_names(self) -> np.ndarray:
        """(C + 1,) the name of each column of probabilities; the last, something new, is -1."""
        return np.append(self.names, -1)

    @cached_property
    def classes(self) -> np.ndarray:
        """(N,) 0..C-1 on labelled rows, otherwise -1."""
        classes = np.full(len(self.y), -1)
        classes[self.labelled] = self.names.searchsorted(self.y[self.labelled])
        return classes

    @cached_property
    def sizes(self) -> np.ndarray:
        """(C,) the number of labelled rows in each class."""
        return np.bincount(self.classes[self.labelled])

    @cached_property
    def accompanied(self) -> np.ndarray:
        """The labelled rows whose class has another, by which they can be judged."""
        return self.labelled[self.sizes[self.classes[self.labelled]] > 1]

    def some_of_each(self, count: int) -> np.ndarray:
        """Up to `count` labelled rows of each class, evenly spaced."""
        classes = self.classes[self.labelled]
        return self.labelled[ranks_within(classes) * count % self.sizes[classes] < count]

    def ruled_out(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), C) whether each class was unticked for each of `rows`."""
        return self.table_of(self.unticked, rows)

    def table_of(self, pairs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(len(rows), C) whether each row and class is among the (K, 2) `pairs` of a row and a name."""
        distinct, copies = np.unique(rows, return_inverse=True)
        pairs = pairs[np.isin(pairs[:, 0], distinct)]
        pairs = pairs[np.isin(pairs[:, 1], self.names)]
        table = np.zeros((len(distinct), len(self.names)), bool)
        table[distinct.searchsorted(pairs[:, 0]), self.names.searchsorted(pairs[:, 1])] = True
        return table[copies]


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """For each entry, how many earlier ones are in the same group."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def whole_numbers(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold whole numbers, not {array.dtype}.")
    return array.astype(np.int64)


def checked_rows(name: str, rows: ArrayLike, n_rows: int) -> np.ndarray:
    rows = whole_numbers(name, rows).ravel()
    if len(outside := rows[(rows < 0) | (rows >= n_rows)]):
        raise ValueError(f"{name} must hold rows from 0 to {n_rows - 1}, not {outside[0]}.")
    return rows
