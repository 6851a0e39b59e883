"""Find the page of one class that is worth most per action.

A right suggestion needs no click, so a page is worth the wrong suggestions that it mends, and a little for what it
teaches. There are two kinds. A check shows rows suggested as the class, and the strangers are unticked. A hunt shows
rows that may be the class, though mostly suggested otherwise, and the few that are get ticked. Each candidate page is
tried, at every length, on answers drawn from the probabilities.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from combemb_lib.collection.sorter.decisions import ranks_within

# Costs, in actions. A click on an image, and confirming the page, cost 1 each.
TYPING_COST = 2  # for a name other than the one on offer
LOOKING_COST = 0.01  # for each image shown

# Worths, in mended suggestions.
EXPOSED_WORTH = 0.3  # of unticking a wrong suggestion, when the next best is wrong too
EXAMPLE_WORTH = 0.25  # of one more confirmed row, in a class that has few
EXAMPLES_ENOUGH = 30  # with so many confirmed rows, one more is worth half of that
SURPRISE_WORTH = 0.4  # of each nat by which an answer surprises

CLICK_WORTH = 1.2  # what a click must earn for its row to go on the shortlist
SMALLEST_CHANCE = 0.04  # of a row for a class, to be considered for its page
SAME_RIVAL = 0.6  # discounts each further row with the same suggestion, lest that class take over a hunt
SHORTLIST = 8  # classes, for each kind of page
DRAWS = 48


class Offer(NamedTuple):
    positions: np.ndarray  # among the rows considered
    column: int  # the class, or -1 for no name
    rate: float  # worth per action


def class_offer(chances: np.ndarray, sizes: np.ndarray, size: int) -> Offer:
    """chances: (N, C + 1) of each class and of something new. sizes: (C,) the confirmed rows of each class."""
    size, guesses = min(size, len(chances)), _Guesses.of(chances[:, :-1])
    example_worth = EXAMPLE_WORTH / (1 + sizes / EXAMPLES_ENOUGH)
    pages, columns = _shortlist(chances[:, :-1], guesses, example_worth, size)
    if not len(pages):
        return Offer(np.empty(0, int), -1, 0)
    worth, cost = _rehearse(pages, columns, chances, guesses, example_worth)
    rates = np.where(pages >= 0, worth / cost, -1)
    best, last = np.unravel_index(rates.argmax(), rates.shape)
    return Offer(pages[best, : last + 1], int(columns[best]), rates.max())


class _Guesses(NamedTuple):
    """Each row's likeliest class, and the one that would replace it."""

    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, chances: np.ndarray) -> "_Guesses":
        first, rest = chances.argmax(1), chances.copy()
        rest[np.arange(len(rest)), first] = -1
        return cls(first, rest.argmax(1))


def _shortlist(
    chances: np.ndarray, guesses: _Guesses, example_worth: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """(P, size) promising pages, best row first and padded with -1, and (P,) the class of each."""
    rows, classes = np.divmod(np.flatnonzero(chances > SMALLEST_CHANCE), chances.shape[1])
    chance, is_suggested = chances[rows, classes], guesses.first[rows] == classes
    next_best = chances[rows, guesses.second[rows]] * (guesses.second[rows] != classes)
    worth = np.where(is_suggested, next_best + EXPOSED_WORTH * (1 - chance - next_best), chance)
    worth += example_worth[classes] * chance + SURPRISE_WORTH * (entr(chance) + entr(np.maximum(1 - chance, 0)))

    # A check costs a click for each row that is not the class, and a hunt for each that is.
    check = worth - CLICK_WORTH * (1 - chance + LOOKING_COST)
    hunt = worth - CLICK_WORTH * (chance + LOOKING_COST)
    order = np.argsort(-hunt)
    repeats = ranks_within((classes * chances.shape[1] + guesses.first[rows])[order])
    hunt[order] *= np.where((is_suggested | (hunt < 0))[order], 1, SAME_RIVAL**repeats)

    pages, columns = [], []
    for profit in check, hunt:
        order = np.argsort(-profit)
        places = ranks_within(classes[order])
        order, places = order[places < size], places[places < size]
        table = np.full((chances.shape[1], size), -1)
        table[classes[order], places] = rows[order]
        totals = np.bincount(classes[order], np.maximum(profit, 1e-3 * worth)[order])
        best = np.argsort(-totals)[: min(SHORTLIST, np.count_nonzero(totals))]
        pages.append(table[best])
        columns.append(best)
    return np.concatenate(pages), np.concatenate(columns)


def _rehearse(
    pages: np.ndarray, columns: np.ndarray, chances: np.ndarray, guesses: _Guesses, example_worth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(P, size) the expected worth and cost of each page, cut off after each of its rows.

    The reviewer is taken to name a page after its commonest class, and to tick or untick, whichever is less work.
    """
    (n_pages, size), n_classes = pages.shape, len(example_worth)
    truth = _draw(chances[pages])
    rows = pages[..., None]
    first, is_wrong = guesses.first[rows], truth != guesses.first[rows]
    # A row earns by a tick if the page is named after its class, and by an untick if after its wrong suggestion.
    if_ticked = is_wrong * (1 + SURPRISE_WORTH) + np.append(example_worth, EXAMPLE_WORTH)[truth]
    if_ticked -= SURPRISE_WORTH * np.log(np.minimum(chances[rows, truth] + 0.01, 1))
    if_unticked = np.where(truth == guesses.second[rows], 1, EXPOSED_WORTH)
    if_unticked = is_wrong * (if_unticked - SURPRISE_WORTH * np.log(1.01 - chances[rows, first]))
    truth = np.where(truth < n_classes, truth, n_classes + np.arange(size)[:, None])  # new things differ

    # One tally of ticks, and one of worth, for each page, draw and name that the page might get.
    origins = np.arange(n_pages * DRAWS).reshape(n_pages, DRAWS) * (n_classes + size)
    ticks, earned = np.zeros((2, n_pages * DRAWS * (n_classes + size)))
    chosen = offered = origins + columns[:, None]
    worth, cost = np.empty((2, n_pages, size))
    for place in range(size):
        own = origins + truth[:, place]
        ticks[own] += 1
        earned[own] += if_ticked[:, place]
        earned[origins + first[:, place]] += if_unticked[:, place]
        chosen = np.where(ticks[own] > ticks[chosen], own, chosen)
        chosen = np.where(ticks[offered] >= ticks[chosen], offered, chosen)
        worth[:, place] = earned[chosen].mean(1)
        cost[:, place] = page_cost(place + 1, ticks[chosen], chosen != offered).mean(1)
    return worth, cost + LOOKING_COST * np.arange(1, size + 1)


def page_cost(shown: int, ticked: np.ndarray | int, is_renamed: np.ndarray | bool) -> np.ndarray:
    """The actions for a page: untick the strangers or else clear it and tick the rest, type any name, and confirm."""
    return np.minimum(shown - ticked, 1 + ticked) + TYPING_COST * is_renamed + 1


def _draw(chances: np.ndarray) -> np.ndarray:
    """(..., K) probabilities -> (..., DRAWS) columns, by stratified sampling."""
    rng, flat = np.random.default_rng(0), chances.reshape(-1, chances.shape[-1])
    quantiles = (np.arange(DRAWS) + rng.uniform(0.01, 0.99, (len(flat), 1))) / DRAWS
    edges = np.cumsum(flat / flat.sum(1, keepdims=True, dtype=float))  # row i covers i..i + 1
    columns = edges.searchsorted(np.arange(len(flat))[:, None] + quantiles) % flat.shape[1]
    return rng.permuted(columns, axis=1).reshape(*chances.shape[:-1], DRAWS)
