"""The code that each class mostly gets, and how alike two classes' codes are."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from combemb_lib.datasets import Split


def voting_rows(labels: np.ndarray, split: Split) -> np.ndarray:
    """The rows that decide each class's codeword: its unlabelled ones or, if it has none, its labelled ones."""
    if labels.ndim == 2:
        has_no_vote = labels[split.labelled][:, ~labels[split.unlabelled].any(0)].any(1)
    else:
        has_no_vote = ~np.isin(labels[split.labelled], labels[split.unlabelled])
    return np.r_[split.unlabelled, split.labelled[has_no_vote]]


def class_codewords(subcodes: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(C, M): for each of `classes`, set by set, the commonest of its rows' (N, M) subcodes. Takes multi-label too."""
    members = labels.T[classes] > 0 if labels.ndim == 2 else labels == classes[:, None]
    return np.array([[np.bincount(column, minlength=1).argmax() for column in subcodes[rows].T] for rows in members])


def codeword_similarity(codewords: np.ndarray) -> np.ndarray:
    """(C, C) counts of the subcodes that two classes share, from (C, M) codewords."""
    return (codewords[:, None] == codewords[None]).sum(axis=-1)


def nearest_classes(similarity: np.ndarray, row: int, count: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """The `count` other classes most like class `row`, best first, and the rest that tie with the last of them."""
    others = np.delete(np.arange(len(similarity)), row)
    ranked = others[np.argsort(-similarity[row, others], kind="stable")]
    nearest, rest = ranked[:count], ranked[count:]
    return nearest, rest[similarity[row, rest] == similarity[row, nearest[-1]]]


def likeness_order(codewords: np.ndarray) -> np.ndarray:
    """An order of the (C, M) codewords in which neighbours share many subcodes."""
    if len(codewords) < 3:
        return np.arange(len(codewords))
    return leaves_list(linkage(codewords, "average", "hamming", optimal_ordering=True))
