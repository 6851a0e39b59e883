"""Samples of partly labelled rows. y is (N,) 0..S-1 or -1, and each function returns positions."""

import numpy as np
from sklearn.preprocessing import normalize

_REFERENCE_ROWS = 1000
_SMALL_CROWD = 15


def sample_rows(y: np.ndarray, n_unlabelled: int, n_labelled: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of about that many rows of each kind, with ten labelled rows of every class that has them."""
    total = (y >= 0).sum()
    members = (rng.permutation(np.flatnonzero(y == label)) for label in range(y.max() + 1))
    unlabelled = rng.permutation(np.flatnonzero(y < 0))[:n_unlabelled]
    return np.concatenate([unlabelled, *(ids[: max(len(ids) * n_labelled // total, 10)] for ids in members)])


def thin_crowds(rows: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All rows or, if most lie in crowds, a draw in which no place is much more crowded than the named classes are.

    A metric learnt from all rows would centre on a class that outnumbers the rest, and magnify its every difference.
    """
    unit, by_class = normalize(rows), np.argsort(y, kind="stable")
    first, second = by_class[:-1], by_class[1:]
    alike = (y[first] == y[second]) & (y[first] >= 0)
    if not alike.any():
        return np.arange(len(y))
    usual_cosine = np.median(np.einsum("nd,nd->n", unit[first[alike]], unit[second[alike]]))
    reference = unit[rng.permutation(len(y))[:_REFERENCE_ROWS]]
    crowd = (unit @ reference.T > usual_cosine).mean(1) * len(y)
    kept = (y >= 0) | (rng.random(len(y)) * crowd < np.median(crowd[y >= 0]) + _SMALL_CROWD)
    return np.flatnonzero(kept) if kept.mean() < 0.5 else np.arange(len(y))
