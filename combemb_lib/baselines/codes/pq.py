"""Product quantisation: Jégou, Douze and Schmid, TPAMI 2011. A control that uses no labels.

Rows are scaled to unit length first, so that the distance it approximates ranks as cosine does.
"""

from typing import Any, ClassVar

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize

from combemb_lib.checks import check_number
from combemb_lib.discovery.kmeans import group_sums, nearest_centre, squared_distances
from combemb_lib.framework.base import CodeMethod
from combemb_lib.framework.settings import learnt

TRAINING_ROWS = 20_000  # a larger sample moves the codebooks too little to matter


class PQ(CodeMethod, name="pq"):
    """Cuts a vector into subvectors, and stores the nearest of each subvector's k-means centres."""

    piece_bits: int = 4  # 4 as in GPQ, or up to 8 as is usual in Faiss; lowered until it divides `bits`
    iterations: int = 25

    n_subvectors_: int = learnt()
    codebooks_: list[np.ndarray] = learnt()

    needs_labels: ClassVar[bool] = False
    takes_multi_label: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("bits", self.bits, 1, 4096)
        check_number("piece_bits", self.piece_bits, 1, 8)

    def _size_code(self) -> None:
        subcode_bits = max(size for size in range(1, self.piece_bits + 1) if self.bits % size == 0)
        self.n_subvectors_, self.n_levels_ = self.bits // subcode_bits, 2**subcode_bits

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._size_code()
        rows = unit_sample(inputs, self.seed_)
        self._start_codebooks(rows)
        for _ in range(self.iterations):
            self._improve_codebooks(rows)

    def _embed(self, inputs: Any) -> np.ndarray:
        return normalize(inputs)

    def _score_tables(self, inputs: Any) -> np.ndarray:
        pairs = zip(self._subvectors(self._embed(inputs)), self.codebooks_, strict=True)
        return np.stack([-squared_distances(subvector, codebook) for subvector, codebook in pairs], axis=1)

    def _subvectors(self, rows: np.ndarray) -> list[np.ndarray]:
        """(N, D) -> M arrays of nearly equal width. With more subvectors than coordinates, the last hold zeros."""
        if rows.shape[1] < self.n_subvectors_:
            rows = np.pad(rows, [(0, 0), (0, self.n_subvectors_ - rows.shape[1])])
        return np.array_split(rows, self.n_subvectors_, axis=1)

    def _start_codebooks(self, rows: np.ndarray) -> None:
        enough = rows[np.arange(8 * self.n_levels_) % len(rows)]
        self.codebooks_ = [
            kmeans_plusplus(p, self.n_levels_, random_state=self.seed_)[0] for p in self._subvectors(enough)
        ]

    def _improve_codebooks(self, rows: np.ndarray) -> list[np.ndarray]:
        """One pass of k-means on every subvector. Returns each subvector's (N,) subcodes."""
        subcodes = []
        for subvector, codebook in zip(self._subvectors(rows), self.codebooks_, strict=True):
            subcodes.append(nearest_centre(subvector, codebook))
            sums, sizes = group_sums(subvector, subcodes[-1], self.n_levels_)
            np.divide(sums, sizes[:, None], out=codebook, where=sizes[:, None] > 0)
        return subcodes


def unit_sample(inputs: np.ndarray, seed: int) -> np.ndarray:
    """At most `TRAINING_ROWS` rows, shuffled and of unit length."""
    return normalize(inputs[np.random.default_rng(seed).permutation(len(inputs))[:TRAINING_ROWS]])
