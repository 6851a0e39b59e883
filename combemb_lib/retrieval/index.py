"""A searchable collection of packed codes, together with the encoder that made them."""

import copy
import os
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Protocol, Self

import numpy as np

from combemb_lib import storage
from combemb_lib.retrieval.codes import DistinctCodes, pack_codes, unpack_codes
from combemb_lib.retrieval.search import Segment, top_k
from combemb_lib.storage import Storable, StrPath

_PATH = str | os.PathLike
SMALLEST_SEGMENT = 2000  # rows; fewer are quicker to sort again than to search apart
SEGMENT_RATIO = 8  # a segment is more than so many times as long as the next


class Encoder(Protocol):
    """Any fitted method with codes."""

    n_levels_: int

    def encode(self, X: Any) -> np.ndarray:
        """(N, M) uint8 subcodes, each below K = `n_levels_`."""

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
        subcodes, names = self._encode(X, paths)
        self._hold(pack_codes(subcodes, encoder.n_levels_), names)
        self.n_digits = subcodes.shape[1]

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        return f"Index({len(self):,} codes of {self.codes.shape[1]} bytes, from {type(self.encoder).__name__})"

    @property
    def digits(self) -> np.ndarray:
        """(N, M) uint8 subcodes, as the encoder's `encode` gave them."""
        return unpack_codes(self.codes, self.n_digits, self.encoder.n_levels_)

    def search(self, X: Any, k: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """(Q, k) scores and row positions, best first and earlier rows first among ties. k is capped at `len(self)`."""
        if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
            raise ValueError(f"k is the number of results a query, a whole number from 1 up; got {k!r}.")
        return top_k(self._all_segments(), self.encoder.score_tables(X), min(int(k), len(self)))

    def scores(self, X: Any) -> np.ndarray:
        """(Q, N) float32 scores of every row, higher being closer."""
        segments = self._all_segments()
        tables = segments[0].checked_tables(self.encoder.score_tables(X))
        scores = np.empty((len(tables), len(self)), np.float32)
        for segment in segments:
            own = scores[:, segment.first_row : segment.end_row]
            segment.scores(tables).take(segment.code_of_row, axis=1, out=own, mode="wrap")
        return scores

    def add(self, X: Any, paths: Iterable[StrPath] | None = None) -> None:
        """Append rows. Earlier rows keep their positions."""
        subcodes, new_paths = self._encode(X, paths)
        codes = pack_codes(subcodes, self.encoder.n_levels_)
        if subcodes.shape[1] != self.n_digits:
            raise ValueError(f"This index has codes of {self.n_digits} subcodes; got {subcodes.shape[1]}.")
        if self.paths is not None:
            if new_paths is None:
                raise ValueError("This index has a path for every row. Add image files, or give `paths` too.")
            self._append("paths", new_paths)
        elif new_paths is not None:
            raise ValueError("This index has no paths, so these would be lost. Build it with `paths`, or add arrays.")
        self._append("codes", codes)

    def save(self, path: StrPath) -> None:
        """Write the codes, the paths and the encoder to one file, for `combemb_lib.load_index`."""
        storage.save(path, "index", self)

    def to_faiss(self) -> Any:
        """A Faiss index with the same rows and scores. Query it with `encoder.score_tables(X).reshape(len(X), -1)`."""
        try:
            import faiss
        except ImportError as error:
            raise ImportError("Exporting needs Faiss: pip install faiss-cpu") from error

        # Each byte is a sub-quantiser. Its centroids are one-hot subcodes, so an inner product reads the table.
        n_levels = self.encoder.n_levels_
        distinct = DistinctCodes(self.digits, n_levels)
        n_bytes, step = len(distinct.columns), distinct.subcodes_per_byte
        subcodes_of_byte = np.arange(256)[:, None] // n_levels ** np.arange(step) % n_levels
        centroids = np.eye(n_levels, dtype=np.float32)[subcodes_of_byte]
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

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        index = super().from_state(state)
        index._hold(index.codes, index.paths)
        return index

    def __reduce__(self) -> tuple:
        """Copies and pickles share no spare room with this index."""
        return self.from_state, (self.to_state(),)

    def _hold(self, codes: np.ndarray, paths: np.ndarray | None) -> None:
        self.codes, self.paths = codes, paths
        self._room: dict[str, np.ndarray] = {}
        self._segments: list[Segment] = []
        self._append("codes", codes[:0])
        if paths is not None:
            self._append("paths", np.empty(0, object))

    def _append(self, name: str, rows: np.ndarray) -> None:
        """Lengthen `codes` or `paths`. Each is the start of a longer array, so that few calls have to copy it."""
        held, room = np.asarray(getattr(self, name), rows.dtype), self._room.get(name)
        length = len(held) + len(rows)
        if room is None or held.base is not room or len(room) < length:
            room = self._room[name] = np.empty((length + length // 8, *held.shape[1:]), held.dtype)
            room[: len(held)] = held
        room[len(held) : length] = rows
        setattr(self, name, room[:length])

    def _all_segments(self) -> list[Segment]:
        """Segments that cover every row. Rows added since the last call are sorted with the short ones before them."""
        segments, n_levels = list(self._segments), self.encoder.n_levels_
        start = segments[-1].end_row if segments else 0
        if segments and start == len(self):
            return segments
        while segments and len(segments[-1].rows) <= max(SMALLEST_SEGMENT, SEGMENT_RATIO * (len(self) - start)):
            start = segments.pop().first_row
        newest = Segment(unpack_codes(self.codes[start:], self.n_digits, n_levels), n_levels, start)
        self._segments = [*segments, newest]
        return self._segments

    def _encode(self, X: Any, paths: Iterable[StrPath] | None) -> tuple[np.ndarray, np.ndarray | None]:
        subcodes = self.encoder.encode(X)
        paths = _paths_of(X) if paths is None else paths
        if paths is None:
            return subcodes, None
        names = np.array([str(path) for path in ([paths] if isinstance(paths, _PATH) else paths)], dtype=object)
        if len(names) != len(subcodes):
            raise ValueError(f"Got {len(names)} paths for {len(subcodes)} rows. Give one path a row.")
        return subcodes, names


def _paths_of(X: Any) -> Iterable[StrPath] | None:
    """The absolute paths of `X`, if it is image files rather than arrays."""
    if hasattr(X, "paths"):
        return X.paths
    rows = X if isinstance(X, Iterable) and not isinstance(X, str) else [X]
    if not isinstance(next(iter(rows), None), _PATH) or getattr(X, "ndim", 1) != 1:
        return None
    return [os.path.abspath(os.path.expanduser(path)) for path in rows]
