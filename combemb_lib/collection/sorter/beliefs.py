"""The probability of each name, and of something new, given the decisions so far."""

import numpy as np

from combemb_lib.collection.sorter import novelty
from combemb_lib.collection.sorter.calibration import Prior, fit_weights, softmax
from combemb_lib.collection.sorter.decisions import Decisions
from combemb_lib.collection.sorter.evidence import Classifiers, Evidence, log_votes
from combemb_lib.collection.sorter.space import Neighbourhoods, spread

POOL_ROWS = 5_000  # so many unconfirmed rows pull on the classes' means, and are considered for a page
CALIBRATION_ROWS = 1_000
CALIBRATION_CLASSES = 16  # the likeliest ones for each row
NAME_PRIOR = Prior(mean=(6, 7, 0.2), deviation=(4, 3, 0.15))  # of the weights on `_name_scores`
SIZE_WEIGHT = 0.45  # on the logarithm of a class's size
SHARPEN = 1.15  # the second guess is better than the first, on which the weights are fitted
STRAY_TICK, STRAY_UNTICK = 1e-4, 0.02  # the chance of such an answer however badly, or well, the row fits the class
LATER_NEW_SHARE = 0.35  # of later rows, so many are expected to be of classes that the collection lacks


class Beliefs:
    """Probabilities have a column for each of the C named classes, and a last one for something new.

    A first guess comes from the confirmed rows alone. The unconfirmed rows then pull each class's mean towards
    themselves, by their chance of belonging to it (one step of EM).

    pool: the unconfirmed rows, or an even sample of them. pool_points and pool_chances: theirs.
    """

    def __init__(self, collection: Neighbourhoods, decisions: Decisions) -> None:
        self.collection, self.decisions = collection, decisions
        self._classifiers = Classifiers(collection, decisions)
        self._name_weights = self._calibrate_names()
        rows = spread(np.intersect1d(decisions.some_of_each(6), decisions.accompanied), CALIBRATION_ROWS)
        self._confirmed = self._classifiers.judge_rows(rows), self._classifiers.ballots[rows].toarray()
        self._novelty = novelty.NoveltyTest(novelty.scores_in_company, novelty.COMPANY_PRIOR, *self._confirmed)

        self.pool, left = spread(decisions.unconfirmed, POOL_ROWS), len(decisions.unconfirmed)
        evidence = self._classifiers.judge_rows(self.pool)
        share_left = (left + 1) / (left + len(decisions.labelled) + 1)
        self._new_share = novelty.estimate_new_share(self._novelty.log_odds(evidence), share_left)
        newness, ruled_out = self._novelty.log_odds(evidence, self._new_share), decisions.ruled_out(self.pool)

        pulls = _chances(self._logits(evidence), newness, ruled_out)[:, :-1]
        self._pulled_sums = self._classifiers.discriminant.whitened_sums + pulls.T @ evidence.whitened
        self._pulled_sizes = decisions.sizes.astype(np.float32) + pulls.sum(0) * (left / max(len(self.pool), 1))
        self.pool_points = evidence.whitened
        self.pool_chances = _chances(self._pulled_logits(evidence, pulls), newness, ruled_out)

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), C + 1). A confirmed row is judged without its own label."""
        if np.array_equal(rows, self.pool):
            return self.pool_chances
        evidence, ruled_out = self._classifiers.judge_rows(rows), self.decisions.ruled_out(rows)
        newness = self._novelty.log_odds(evidence, self._new_share)
        first_guess = _chances(self._logits(evidence), newness, ruled_out)
        pulls = first_guess[:, :-1] * np.isin(rows, self.pool)[:, None]
        second_guess = _chances(self._pulled_logits(evidence, pulls), newness, ruled_out)
        return np.where(self.decisions.y[rows, None] >= 0, first_guess, second_guess)

    def of_later(self, later: Neighbourhoods) -> np.ndarray:
        """(Q, C + 1) for points that are not in the collection. Their class may be unnamed in it, or absent."""
        evidence = self._classifiers.judge_later(later)
        absence = novelty.NoveltyTest(novelty.scores_alone, novelty.ALONE_PRIOR, *self._confirmed)
        newness = self._novelty.log_odds(evidence, self._new_share), absence.log_odds(evidence, LATER_NEW_SHARE)
        return _chances(self._pulled_logits(evidence, 0), np.maximum(*newness), np.False_)

    def _logits(self, evidence: Evidence) -> np.ndarray:
        closeness, regression, votes = map(np.multiply, self._name_weights, _name_scores(evidence))
        return closeness + regression + votes

    def _pulled_logits(self, evidence: Evidence, pulls: np.ndarray | float) -> np.ndarray:
        """pulls: (Q, C) each row's own part in the pulled means, which is taken out again."""
        dots = evidence.whitened @ self._pulled_sums.T
        squares = np.vecdot(self._pulled_sums, self._pulled_sums) + pulls * (pulls - 2 * dots)
        closeness = (dots - pulls) / np.sqrt(np.maximum(squares, 1e-3))
        return SHARPEN * self._logits(evidence._replace(closeness=closeness)) + SIZE_WEIGHT * np.log(self._pulled_sizes)

    def _calibrate_names(self) -> np.ndarray:
        """Explain the ticks and the unticks. Ticks alone would make the probabilities too sure."""
        decisions = self.decisions
        unticked = np.intersect1d(decisions.unticked[:, 0], decisions.unconfirmed)
        rows = spread(np.union1d(decisions.accompanied, unticked), CALIBRATION_ROWS)
        evidence, ticked = self._classifiers.judge_rows(rows), self._classifiers.ballots[rows].toarray()
        fits = np.where(ticked.any(1, keepdims=True), ticked + STRAY_TICK, ~decisions.ruled_out(rows) + STRAY_UNTICK)
        likeliest = np.argsort(-evidence.closeness - 2 * ticked, axis=1)[:, :CALIBRATION_CLASSES]
        scores = np.stack([np.take_along_axis(table, likeliest, 1) for table in _name_scores(evidence)], -1)
        return fit_weights(scores, np.take_along_axis(fits, likeliest, 1), NAME_PRIOR)


def in_chunks(rows: np.ndarray) -> list[np.ndarray]:
    """Parts whose probabilities take little memory. There is one, even of no rows."""
    return np.split(rows, range(POOL_ROWS, len(rows), POOL_ROWS))


def likeliest_class(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(Q,) each row's likeliest named class and its chance; or -1 and 0, where none is possible."""
    named = np.c_[np.zeros(len(chances), np.float32), chances[:, :-1]]
    return named.argmax(1) - 1, named.max(1)


def _name_scores(evidence: Evidence) -> tuple[np.ndarray, ...]:
    return evidence.closeness, evidence.regression, log_votes(evidence.votes)


def _chances(logits: np.ndarray, newness: np.ndarray, ruled_out: np.ndarray | np.bool_) -> np.ndarray:
    """logits: (Q, C) among the named classes. newness: (Q,) log-odds. Both leave a row's own unticks aside."""
    chances = np.c_[softmax(logits) * ~ruled_out, np.exp(newness)]
    chances /= chances.sum(1, keepdims=True)
    return chances
