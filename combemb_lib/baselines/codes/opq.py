"""Optimised product quantisation: Ge, He, Ke and Sun, CVPR 2013. A control that uses no labels.

As is usual for short codes, it works in the leading principal components rather than in the whole space.
"""

from typing import Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from combemb_lib.baselines.codes.pq import PQ, unit_sample
from combemb_lib.checks import check_number
from combemb_lib.framework.settings import learnt


class OPQ(PQ, name="opq"):
    """Product quantisation after a rotation, learnt in turn with the codebooks to lower the quantisation error."""

    piece_width: int = 32  # principal components a subvector

    centre_: np.ndarray = learnt()
    projection_: np.ndarray = learnt()

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("piece_width", self.piece_width, 1)

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._size_code()
        rows = unit_sample(inputs, self.seed_)
        width = self.n_subvectors_ * min(self.piece_width, -(-rows.shape[1] // self.n_subvectors_))
        self.centre_, axes = principal_axes(rows, width, self.seed_)
        rows = (rows - self.centre_) @ axes
        rotation = nearest_rotation(np.random.default_rng(self.seed_).normal(size=(axes.shape[1], width)))
        self._start_codebooks(rows @ rotation)
        for _ in range(self.iterations):
            subcodes = self._improve_codebooks(rows @ rotation)
            quantised = np.hstack([codebook[each] for codebook, each in zip(self.codebooks_, subcodes, strict=True)])
            rotation = nearest_rotation(rows.T @ quantised)
        self.projection_ = axes @ rotation

    def _embed(self, inputs: Any) -> np.ndarray:
        return (normalize(inputs) - self.centre_) @ self.projection_


def principal_axes(rows: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean (D,) and the `count` leading axes (D, count), or as many as the rows have."""
    centre = rows.mean(axis=0)
    return centre, randomized_svd(rows - centre, min(count, *rows.shape), n_iter=4, random_state=seed)[2].T


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The matrix with orthonormal rows that is closest to `matrix`: the solution of the Procrustes problem."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return (left @ right).astype(np.float32)
