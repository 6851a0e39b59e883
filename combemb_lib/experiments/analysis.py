"""Measurements that look inside a model. They use the hidden labels, so they explain a run and never steer one."""

import numpy as np


def codeword_similarity(codewords: np.ndarray) -> np.ndarray:
    """(C, C) counts of the digits that two classes share, from (C, M) codewords."""
    return (codewords[:, None] == codewords[None]).sum(axis=-1)


def nearest_classes(similarity: np.ndarray, row: int, count: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """The `count` other classes most like class `row`, best first, and the rest that tie with the last of them."""
    others = np.delete(np.arange(len(similarity)), row)
    ranked = others[np.argsort(-similarity[row, others], kind="stable")]
    nearest, rest = ranked[:count], ranked[count:]
    return nearest, rest[similarity[row, rest] == similarity[row, nearest[-1]]]


def pair_quality(similarity: np.ndarray, labels: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall, at each threshold, of "similar enough" as a guess of "same class".

    similarity: (B, B). labels: (B,). A row is not paired with itself. Precision is NaN where no pair is chosen.
    """
    distinct = ~np.eye(len(labels), dtype=bool)
    same = (labels[:, None] == labels)[distinct]
    chosen, right = (
        len(values) - np.searchsorted(np.sort(values), thresholds)
        for values in (similarity[distinct], similarity[distinct][same])
    )
    with np.errstate(invalid="ignore"):
        return right / chosen, right / same.sum()
