"""The code that each class mostly gets, and how alike two classes' codes are."""

import numpy as np


def class_codewords(digits: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(C, M): for each of `classes`, set by set, the commonest of its rows' (N, M) digits. Takes multi-label too."""
    members = labels.T[classes] > 0 if labels.ndim == 2 else labels == classes[:, None]
    return np.array([[np.bincount(column, minlength=1).argmax() for column in digits[rows].T] for rows in members])


def codeword_similarity(codewords: np.ndarray) -> np.ndarray:
    """(C, C) counts of the digits that two classes share, from (C, M) codewords."""
    return (codewords[:, None] == codewords[None]).sum(axis=-1)


def nearest_classes(similarity: np.ndarray, row: int, count: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """The `count` other classes most like class `row`, best first, and the rest that tie with the last of them."""
    others = np.delete(np.arange(len(similarity)), row)
    ranked = others[np.argsort(-similarity[row, others], kind="stable")]
    nearest, rest = ranked[:count], ranked[count:]
    return nearest, rest[similarity[row, rest] == similarity[row, nearest[-1]]]
