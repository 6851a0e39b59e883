"""A searchable collection of packed codes, together with the encoder that made them."""

import copy
import os
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from combemb_lib import storage
from combemb_lib.retrieval.codes import DistinctCodes, pack_codes, unpack_codes
from combemb_lib.retrieval.search import top_k
from combemb_lib.storage import Storable, StrPath

_PATH = str | os.PathLike


class Encoder(Protocol):
    """Any fitted method with codes."""

    n_levels_: int

    def encode(self, X: Any) -> np.ndarray:
        """(N, M) uint8 digits, each below K = `n_levels_`."""

    def score_tables(self, X: Any) -> np.ndarray:
        """(N, M, K) float32: as a query, row i scores a code c as sum_m table[i, m, c_m]."""


class Index(Storable, stored_as="index"):
    """Exact asymmetric search: the database is quantised, the queries are not.

    Wherever `X` is taken, it is what the encoder takes (features or images), or the path or paths of image files.

    Attributes:
        codes: (N, bytes) uint8, bit-packed, so that 24 bits take 3 bytes. `digits` unpacks them.
        paths: (N,) the file of each row, or None. By default, those of `X`.
    """

    def __init__(self, encoder: Encoder, X: Any, paths: Iterable[StrPath] | None = None) -> None:
        self.encoder = copy.copy(encoder)  # fitting the model again must not change what these codes mean
        digits, self.paths = self._encode(X, paths)
        self.n_digits = digits.shape[1]
        self.codes = pack_codes(digits, encoder.n_levels_)

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        return f"Index({len(self):,} codes of {self.codes.shape[1]} bytes, from {type(self.encoder).__name__})"

    @property
    def digits(self) -> np.ndarray:
        """(N, M) uint8, as the encoder's `encode` gave them."""
        return unpack_codes(self.codes, self.n_digits, self.encoder.n_levels_)

    def search(self, X: Any, k: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """(Q, k) scores and row positions, best first and earlier rows first among ties. k is capped at `len(self)`."""
        if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
            raise ValueError(f"k is the number of results a query, a whole number from 1 up; got {k!r}.")
        return top_k(self._distinct, self.encoder.score_tables(X), min(int(k), len(self)))

    def scores(self, X: Any) -> np.ndarray:
        """(Q, N) float32 scores of every row, higher being closer."""
        tables = self._distinct.checked_tables(self.encoder.score_tables(X))
        return self._distinct.scores(tables).take(self._distinct.code_of_row, axis=1)

    def add(self, X: Any, paths: Iterable[StrPath] | None = None) -> None:
        """Append rows. Earlier rows keep their positions."""
        digits, new_paths = self._encode(X, paths)
        codes = np.concatenate([self.codes, pack_codes(digits, self.encoder.n_levels_)])
        if self.paths is not None:
            if new_paths is None:
                raise ValueError("This index has a path for every row. Add image files, or give `paths` too.")
            self.paths = np.concatenate([self.paths, new_paths])
        elif new_paths is not None:
            raise ValueError("This index has no paths, so these would be lost. Build it with `paths`, or add arrays.")
        self.codes = codes
        vars(self).pop("_distinct", None)

    def save(self, path: StrPath) -> None:
        """Write the codes, the paths and the encoder to one file, for `combemb_lib.load_index`."""
        storage.save(path, "index", self)

    def to_faiss(self) -> Any:
        """A Faiss index with the same rows and scores. Query it with `encoder.score_tables(X).reshape(len(X), -1)`."""
        try:
            import faiss
        except ImportError as error:
            raise ImportError("Exporting needs Faiss: pip install faiss-cpu") from error

        # Each byte is a sub-quantiser. Its centroids are one-hot digits, so an inner product reads the query's table.
        distinct, n_levels = self._distinct, self.encoder.n_levels_
        n_bytes, step = len(distinct.columns), distinct.digits_per_byte
        digits_of_byte = np.arange(256)[:, None] // n_levels ** np.arange(step) % n_levels
        centroids = np.eye(n_levels, dtype=np.float32)[digits_of_byte]
        index = faiss.IndexPQ(n_bytes * step * n_levels, n_bytes, 8, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(np.tile(centroids.ravel(), n_bytes), index.pq.centroids)
        index.is_trained = True
        index.add_sa_codes(np.ascontiguousarray(distinct.columns.T[distinct.code_of_row]))
        if self.n_digits % step == 0:
            return index
        pad_with_zeros = faiss.RemapDimensionsTransform(self.n_digits * n_levels, index.d, False)  # type: ignore[arg-type]
        return faiss.IndexPreTransform(pad_with_zeros, index)

    @classmethod
    def stored_fields(cls) -> list[str]:
        return ["encoder", "codes", "n_digits", "paths"]

    @cached_property
    def _distinct(self) -> DistinctCodes:
        return DistinctCodes(self.digits, self.encoder.n_levels_)

    def _encode(self, X: Any, paths: Iterable[StrPath] | None) -> tuple[np.ndarray, np.ndarray | None]:
        digits = self.encoder.encode(X)
        paths = _paths_of(X) if paths is None else paths
        if paths is None:
            return digits, None
        names = np.array([str(path) for path in ([paths] if isinstance(paths, _PATH) else paths)], dtype=object)
        if len(names) != len(digits):
            raise ValueError(f"Got {len(names)} paths for {len(digits)} rows. Give one path a row.")
        return digits, names


def _paths_of(X: Any) -> Iterable[StrPath] | None:
    """The absolute paths of `X`, if it is image files rather than arrays."""
    if hasattr(X, "paths"):
        return X.paths
    rows = X if isinstance(X, Iterable) and not isinstance(X, str) else [X]
    if not isinstance(next(iter(rows), None), _PATH) or getattr(X, "ndim", 1) != 1:
        return None
    return [os.path.abspath(os.path.expanduser(path)) for path in rows]
