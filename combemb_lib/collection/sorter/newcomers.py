"""Find the page that is likeliest to name a new class: the heart of a dense region that fits no name."""

import numpy as np
from scipy.sparse import csr_array

from combemb_lib.collection.sorter.offers import TYPING_COST, Offer

SEEDS = 3
CORE_ROWS = 4
# As shares of the core's own closeness to its centre:
PAGE_RADIUS = 0.72  # a page stays well inside the class, since each stranger costs a click
CLASS_RADIUS = 0.6  # the rows that naming the page would settle
NAMING_WORTH = 5  # of each new row that is settled, in mended suggestions
STRANGER_SHARE = 0.1  # of such a page


def newcomer_offer(points: np.ndarray, links: csr_array, chances: np.ndarray, novelty: np.ndarray, size: int) -> Offer:
    """points: (N, d) unit. links: (N, N) among them. chances: (N, C + 1). novelty: (N,) the chance of a new class."""
    promise, offers = novelty * (links @ novelty + 0.01), []
    for _ in range(SEEDS):
        seed = promise.argmax()
        core, closeness = _climb(points, novelty, seed)
        fit, is_settled = closeness * (1 + novelty), closeness > CLASS_RADIUS * closeness[core].mean()
        page = _best(fit, size)
        page = page[: max(1, np.sum(fit[page] > PAGE_RADIUS * fit[core].mean()))]
        worth = NAMING_WORTH * novelty[core].mean() * novelty[is_settled].sum()
        rate = worth / (2 + TYPING_COST + STRANGER_SHARE * len(page))
        if novelty[page].mean() > 0.5 or not chances[page, :-1].any():
            offers.append(Offer(page, -1, rate))
        else:  # a name that may well be right saves typing
            column = int(chances[page, :-1].sum(0).argmax())
            offers.append(Offer(page[chances[page, column] > 0], column, rate))
        promise[is_settled] = promise[seed] = -1
    return max(offers, key=lambda offer: offer.rate)


def _climb(points: np.ndarray, novelty: np.ndarray, seed: np.intp) -> tuple[np.ndarray, np.ndarray]:
    """Shift from `seed` towards the mean of the new rows nearby. Returns those, and (N,) each row's closeness."""
    centre = points[seed]
    for _ in range(3):
        closeness = points @ centre
        core = _best(closeness * (1 + novelty), CORE_ROWS)
        core = core[closeness[core] >= min(CLASS_RADIUS * np.median(closeness[core]), closeness[core].max())]
        centre = (novelty[core] + 0.01) @ points[core]
    return core, closeness


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    best = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return best[np.argsort(-scores[best])]
