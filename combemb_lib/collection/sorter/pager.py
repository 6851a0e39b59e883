"""Choose the next page. What this remembers of a session changes the order of pages, and never a suggestion."""

from typing import NamedTuple

import numpy as np

from combemb_lib.collection.sorter.beliefs import Beliefs
from combemb_lib.collection.sorter.decisions import Decisions
from combemb_lib.collection.sorter.newcomers import newcomer_offer
from combemb_lib.collection.sorter.offers import class_offer
from combemb_lib.collection.sorter.verdicts import in_rejected_group

PASSED_OVER = 0.5  # scales the chance of a name that was on offer for a row, if the page was given another


class Page(NamedTuple):
    rows: np.ndarray
    name: int  # -1 for a group without one


NO_PAGE = Page(np.empty(0, np.int64), -1)


class Pager:
    def __init__(self, n_rows: int) -> None:
        self._skips, self._offered = np.zeros(n_rows, np.int64), NO_PAGE
        self._passed_over = np.empty((0, 2), np.int64)  # pairs of a row and a name

    def skip(self, rows: np.ndarray) -> None:
        self._skips[rows] += 1

    def notice(self, decisions: Decisions) -> None:
        """See what became of the last page. One that got another name would otherwise come straight back."""
        (rows, name), self._offered = self._offered, NO_PAGE
        if (decisions.y[rows] >= 0).any() and name not in decisions.y[rows]:
            self._passed_over = np.r_[self._passed_over, np.c_[rows, np.full(len(rows), name)]]

    def next_page(self, beliefs: Beliefs, size: int) -> Page:
        if not len(beliefs.pool):
            return NO_PAGE
        is_due = self._skips[beliefs.pool] == self._skips[beliefs.pool].min()
        decisions, rows, chances = beliefs.decisions, beliefs.pool[is_due], beliefs.pool_chances[is_due]
        chances[:, :-1][decisions.table_of(self._passed_over, rows)] *= PASSED_OVER
        chances /= chances.sum(1, keepdims=True)

        novelty = chances[:, -1] * ~in_rejected_group(beliefs)[rows]
        links = beliefs.collection.links[rows][:, rows]
        offers = [newcomer_offer(beliefs.pool_points[is_due], links, chances, novelty, size)]
        if len(decisions.names):
            offers.append(class_offer(chances, decisions.sizes, size))
        positions, column, _ = max(offers, key=lambda offer: offer.rate)
        if column >= 0:
            positions = positions[np.argsort(-chances[positions, column], kind="stable")]
        self._offered = Page(rows[positions], int(decisions.column_names[column]))
        return self._offered
