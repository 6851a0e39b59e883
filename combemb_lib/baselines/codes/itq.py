"""Iterative quantisation: Gong and Lazebnik, CVPR 2011. A control that uses no labels.

The original ranks by Hamming distance. Here the query stays unquantised, as it does for every other method.
"""

from typing import Any, ClassVar

import numpy as np
from sklearn.preprocessing import normalize

from combemb_lib.baselines.codes.opq import nearest_rotation, principal_axes
from combemb_lib.baselines.codes.pq import unit_sample
from combemb_lib.checks import check_number
from combemb_lib.framework.base import CodeMethod
from combemb_lib.framework.settings import learnt


class ITQ(CodeMethod, name="itq"):
    """The signs of the leading principal components, rotated to lie near the corners of the binary cube."""

    iterations: int = 50

    centre_: np.ndarray = learnt()
    projection_: np.ndarray = learnt()

    needs_labels: ClassVar[bool] = False
    takes_multi_label: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("bits", self.bits, 1, 4096)

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        rows = unit_sample(inputs, self.seed_)
        self.centre_, axes = principal_axes(rows, self.bits, self.seed_)
        rows = (rows - self.centre_) @ axes
        rotation = nearest_rotation(np.random.default_rng(self.seed_).normal(size=(axes.shape[1], self.bits)))
        for _ in range(self.iterations):
            rotation = nearest_rotation(rows.T @ np.sign(rows @ rotation))
        self.projection_, self.n_levels_ = axes @ rotation, 2

    def _embed(self, inputs: Any) -> np.ndarray:
        return (normalize(inputs) - self.centre_) @ self.projection_

    def _score_tables(self, inputs: Any) -> np.ndarray:
        return self._embed(inputs)[:, :, None] * np.array([-1, 1], np.float32)
