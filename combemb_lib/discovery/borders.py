"""Linear borders between clusters. Unlike a nearest centre, they can ignore directions that do not separate classes."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

GUESS_WEIGHT = 0.05  # of a row that was only clustered into a seen class, beside one that is labelled


def fit_borders(rows: np.ndarray, y: np.ndarray, groups: np.ndarray, penalty: float, iterations: int) -> np.ndarray:
    """(C, d) weights of a logistic regression on the C `groups` that have rows, all of equal weight.

    y: (N,) 0..S-1 or -1. Groups 0..S-1 are the seen classes, and are learnt mostly from their labelled rows.
    """
    count = len(np.unique(groups))
    if count == 1:
        return np.zeros((1, rows.shape[1]), np.float32)
    weights = np.where((y < 0) & (groups <= y.max()), GUESS_WEIGHT, 1)
    weights *= max(len(rows) / count, 50) / np.bincount(groups, weights)[groups]
    regression = LogisticRegression(C=1 / penalty, fit_intercept=False, max_iter=iterations)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the borders settle long before
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted = regression.fit(rows, groups, weights).coef_
    return (fitted if count > 2 else np.concatenate([-fitted, fitted]) / 2).astype(np.float32)
