"""Does a row belong to a class without a name?

Confirmed rows teach both answers: as they are, and as they would look if their own class had no name.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from combemb_lib.collection.sorter.calibration import Prior, fit_weights
from combemb_lib.collection.sorter.evidence import Evidence, log_votes

Scores = Callable[[Evidence, np.ndarray | float], list[np.ndarray]]
# Of the weights on `scores_in_company` and on `scores_alone`, each followed by an intercept.
COMPANY_PRIOR = Prior(mean=(4.5, 2, -4, -0.6, 0), deviation=(2.5, 2, 2, 0.5, 2))
ALONE_PRIOR = Prior(mean=(6, 3), deviation=(3, 2))
LEAST_NEW_SHARE = 0.12  # at the start; without it, an estimate near 0 would end the search for new classes
SMALLEST_DISTANCE = 0.05  # so that copies do not dominate


class NoveltyTest:
    """A logistic regression on a few `scores`. is_own: (Q, C) 1 at the class of each confirmed row."""

    def __init__(self, scores: Scores, prior: Prior, confirmed: Evidence, is_own: np.ndarray) -> None:
        self._scores = scores
        examples = np.r_[self._table(confirmed, 1), self._table(confirmed, 1 - is_own)]
        self._weights = fit_weights(np.stack([0 * examples, examples], 1), np.eye(2).repeat(len(is_own), 0), prior)

    def log_odds(self, evidence: Evidence, new_share: float = 0.5) -> np.ndarray:
        """(Q,) for rows of which `new_share` are new."""
        return (self._table(evidence, 1) @ self._weights + float(logit(new_share))).clip(-25, 25)

    def _table(self, evidence: Evidence, is_named: np.ndarray | float) -> np.ndarray:
        return np.stack([*self._scores(evidence, is_named), np.ones_like(evidence.density)], 1)


def scores_in_company(evidence: Evidence, is_named: np.ndarray | float) -> list[np.ndarray]:
    """A new row of the collection is far from every class, though near other rows, and those are unconfirmed."""
    return [
        *scores_alone(evidence, is_named),
        _log_distance((evidence.context_closeness * is_named).max(1, initial=0)),
        _log_distance(evidence.density),
        log_votes((evidence.votes * is_named).sum(1)),
    ]


def scores_alone(evidence: Evidence, is_named: np.ndarray | float) -> list[np.ndarray]:
    """A later row may be the first of its kind."""
    return [_log_distance((evidence.closeness * is_named).max(1, initial=0))]


def estimate_new_share(log_odds: np.ndarray, share_left: float) -> float:
    """The share of the unconfirmed rows that are new, by EM. It fades with progress: those left for last look odd."""
    share = 0.3
    for _ in range(20):
        share = (expit(log_odds + logit(share)).sum() + 1) / (len(log_odds) + 5)
    return max(LEAST_NEW_SHARE * share_left, share * share_left**3)


def _log_distance(cosines: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(1 - cosines, 0) + SMALLEST_DISTANCE)
