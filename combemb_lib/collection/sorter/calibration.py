"""Fit the few weights that turn scores into probabilities."""

from typing import NamedTuple

import numpy as np


class Prior(NamedTuple):
    """A Gaussian belief about each weight, which holds until there are enough answers to move it."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis, in place. Unlike SciPy's, this accepts no columns."""
    logits -= logits.max(-1, keepdims=True, initial=-np.inf)
    np.exp(logits, out=logits)
    logits /= logits.sum(-1, keepdims=True)
    return logits


def fit_weights(scores: np.ndarray, fits: np.ndarray, prior: Prior) -> np.ndarray:
    """(F,) weights under which `softmax(scores @ weights)` best explains the answers, by Gauss-Newton steps.

    scores: (N, K, F) for each of a row's K options.
    fits: (N, K) the chance of the row's answers under each option: near 1 at one option after a tick, and at all
        but one after an untick.
    """
    scores, mean, precision = scores.astype(np.float64), np.array(prior.mean), np.array(prior.deviation) ** -2.0
    flat = scores.reshape(-1, len(mean))

    def judge(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        before = softmax((flat @ weights).reshape(fits.shape))
        likelihood = np.vecdot(before, fits) + 1e-12
        loss = precision @ (weights - mean) ** 2 / 2 - np.log(likelihood).sum()
        return loss, before, before * fits / likelihood[:, None]

    weights, (loss, before, after) = mean, judge(mean)
    for _ in range(20):
        expected = (before[:, None] @ scores)[:, 0]
        curvature = (flat.T * before.ravel()) @ flat - expected.T @ expected + np.diag(precision)
        step = np.linalg.solve(curvature, (after - before).ravel() @ flat - precision * (weights - mean))
        while (tried := judge(weights + step))[0] > loss + 1e-6:
            step /= 2
        weights, improvement, (loss, before, after) = weights + step, loss - tried[0], tried
        if improvement < 0.05:
            break
    return weights.astype(np.float32)
