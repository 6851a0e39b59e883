"""Nearest neighbours among unit vectors, and smoothing over the graph that they form."""

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

MAX_ANCHORS = 16_000
_CHUNK = 256


def nearest_neighbours(queries: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
    """(Q, k): the rows with the largest dot products, best first. k is capped at the number of rows."""
    # One buffer serves all chunks: fresh ones, with small results kept between them, fragment the heap by gigabytes.
    columns, products = torch.from_numpy(rows).T, torch.empty(_CHUNK, len(rows))
    nearest = torch.empty(len(queries), min(k, len(rows)), dtype=torch.long)
    for chunk, found in zip(torch.from_numpy(queries).split(_CHUNK), nearest.split(_CHUNK), strict=True):
        found.copy_(torch.mm(chunk, columns, out=products[: len(chunk)]).topk(nearest.shape[1]).indices)
    return nearest.numpy()


def distinct_rows(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The sorted positions of one copy of each row; a labelled copy stays for each of its labels."""
    rounded = np.ascontiguousarray(rows, np.float16)
    copy_of = np.unique(rounded.view(f"V{rounded[0].nbytes}").ravel(), return_inverse=True)[1]
    first = np.sort(np.unique(copy_of * (labels.max() + 2) + labels + 1, return_index=True)[1])
    return first[(labels[first] >= 0) | ~np.isin(copy_of[first], copy_of[labels >= 0])]


def smooth(rows: np.ndarray, labels: np.ndarray, k: int, seed: int = 0) -> np.ndarray:
    """Move each of the (N, d) unit rows halfway to the mean of its neighbours' neighbours.

    The graph joins at most MAX_ANCHORS distinct rows, and each row leans on its nearest ones: time is linear in N.
    """
    anchors = np.random.default_rng(seed).permutation(distinct_rows(rows, labels))[:MAX_ANCHORS]
    near = nearest_neighbours(rows, rows[anchors], min(k, len(anchors) // 16) + 1)
    own, theirs = labels[:, None], labels[anchors][near]
    agree = (own == theirs) | (own < 0) | (theirs < 0)  # an edge between two different labels is wrong
    starts = np.arange(len(rows) + 1) * near.shape[1]
    edges = csr_array((agree.ravel().astype(np.float32), near.ravel(), starts), (len(rows), len(anchors)))
    spread = normalize((edges[anchors] + edges[anchors].T) @ rows[anchors])
    return normalize(rows + normalize(edges @ spread))
