"""Codes as they are stored (bit-packed) and scored (each distinct code once, several subcodes a lookup).

A code is M subcodes with K levels each. A query is an (M, K) table, and scores a code c as sum_m table[m, c_m].
"""

import numpy as np

MAX_LEVELS = 256


def pack_codes(digits: np.ndarray, n_levels: int) -> np.ndarray:
    """(N, M) subcodes -> (N, ceil(M * b / 8)) uint8, where a subcode takes b = ceil(log2 K) bits."""
    subcodes, width = _checked_subcodes(digits, n_levels), _bits_per_subcode(n_levels)
    bits = np.stack([(subcodes >> bit) & 1 for bit in range(width)], axis=2)
    return np.packbits(bits.reshape(len(subcodes), subcodes.shape[1] * width), axis=1, bitorder="little")


def unpack_codes(packed: np.ndarray, n_digits: int, n_levels: int) -> np.ndarray:
    """Undo `pack_codes`: (N, bytes) uint8 -> (N, M) uint8."""
    width = _bits_per_subcode(n_levels)
    bits = np.unpackbits(packed, axis=1, count=n_digits * width, bitorder="little")
    return np.bitwise_or.reduce([bits[:, bit::width] << bit for bit in range(width)])


class DistinctCodes:
    """A database's distinct codes in sorted order, each cut into G bytes of as many subcodes as fit.

    Trained codes repeat heavily, so scoring each once saves most of the work, and equal codes tie exactly.

    Attributes:
        columns: (G, U) uint8, the bytes of the U distinct codes.
        code_of_row: (N,) which distinct code each database row has.
        rows, starts: code u belongs to the rows `rows[starts[u] : starts[u + 1]]`, in rising order.
    """

    def __init__(self, subcodes: np.ndarray, n_levels: int) -> None:
        subcodes = _checked_subcodes(subcodes, n_levels)
        self.table_shape = (subcodes.shape[1], n_levels)
        self.subcodes_per_byte = step = max(count for count in range(1, 9) if n_levels**count <= MAX_LEVELS)
        columns = np.zeros((-(-subcodes.shape[1] // step), len(subcodes)), np.uint8)
        for position, subcode in enumerate(subcodes.T):
            columns[position // step] += subcode * n_levels ** (position % step)

        self.rows = np.lexsort(columns[::-1])
        columns = columns.take(self.rows, axis=1)
        is_first = np.ones(len(subcodes), bool)
        is_first[1:] = (columns[:, 1:] != columns[:, :-1]).any(axis=0)
        self.columns = columns.compress(is_first, axis=1)
        self.starts = np.append(np.flatnonzero(is_first), len(subcodes))
        self.code_of_row = np.empty(len(subcodes), np.intp)
        self.code_of_row[self.rows] = np.cumsum(is_first) - 1

    def checked_tables(self, tables: np.ndarray) -> np.ndarray:
        """Return the queries' tables as (Q, M, K) float32, or say why they cannot score these codes."""
        tables = np.asarray(tables, np.float32)
        if tables.shape[1:] != self.table_shape:
            raise ValueError(f"These codes need one {self.table_shape} score table a query; got shape {tables.shape}.")
        if not np.isfinite(tables).all():
            raise ValueError("The score tables hold NaN or infinite values. Check the queries and the model.")
        return tables

    def byte_tables(self, tables: np.ndarray) -> np.ndarray:
        """(Q, M, K) tables of subcodes -> (Q, G, K ** subcodes_per_byte) tables of bytes."""
        (n_subcodes, n_levels), n_bytes = self.table_shape, len(self.columns)
        padded = np.zeros((len(tables), n_bytes * self.subcodes_per_byte, n_levels), np.float32)
        padded[:, :n_subcodes] = tables
        merged = padded[:, :: self.subcodes_per_byte]
        for place in range(1, self.subcodes_per_byte):
            sums = padded[:, place :: self.subcodes_per_byte, :, None] + merged[:, :, None, :]
            merged = sums.reshape(len(tables), n_bytes, n_levels ** (place + 1))
        return np.ascontiguousarray(merged)

    def scores(self, tables: np.ndarray) -> np.ndarray:
        """(Q, M, K) tables -> (Q, U) float32 scores of the distinct codes."""
        total = np.zeros((len(tables), self.columns.shape[1]), np.float32)
        for table, column in zip(self.byte_tables(tables).swapaxes(0, 1), self.columns, strict=True):
            total += table.take(column, axis=1, mode="wrap")  # "wrap" skips the bounds check
        return total


def _bits_per_subcode(n_levels: int) -> int:
    return max(1, int(n_levels - 1).bit_length())


def _checked_subcodes(subcodes: np.ndarray, n_levels: int) -> np.ndarray:
    subcodes = np.asarray(subcodes)
    if not 1 <= n_levels <= MAX_LEVELS:
        raise ValueError(f"A subcode has between 1 and {MAX_LEVELS} levels; got {n_levels}.")
    if subcodes.ndim != 2 or not subcodes.shape[1] or subcodes.dtype.kind not in "iub":
        raise ValueError(f"Codes are (items, subcodes) integers; got {subcodes.dtype} {subcodes.shape}.")
    if subcodes.size and not 0 <= subcodes.min() <= subcodes.max() < n_levels:
        raise ValueError(f"Subcodes must lie in 0..{n_levels - 1}; got {subcodes.min()} to {subcodes.max()}.")
    return subcodes.astype(np.uint8, copy=False)
