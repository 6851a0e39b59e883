"""Exact top-k search over distinct codes, skipping those that provably cannot enter the result."""

import heapq

import numpy as np

from combemb_lib.retrieval.codes import DistinctCodes
from combemb_lib.retrieval.compiled import compiled, map_on_threads

QUERIES_PER_JOB = 32


def top_k(database: DistinctCodes, tables: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """(Q, M, K) tables -> (Q, k) scores and rows, best first. Among equal scores the lower row comes first."""
    tables = database.checked_tables(tables)
    scores, rows = np.empty((len(tables), k), np.float32), np.empty((len(tables), k), np.int64)
    scan = compiled(_scan, steps=len(tables) * (database.columns.size + 10 * k))

    def search(start: int) -> None:
        job = slice(start, start + QUERIES_PER_JOB)
        byte_tables = database.byte_tables(tables[job])
        first_byte_order = np.argsort(-byte_tables[:, 0])
        ceilings = byte_tables.max(axis=2)
        scan(
            byte_tables,
            ceilings,
            first_byte_order,
            database.columns,
            database.starts,
            database.rows,
            scores[job],
            rows[job],
        )

    map_on_threads(search, range(0, len(tables), QUERIES_PER_JOB))
    return scores, rows


def _scan(
    tables: np.ndarray,
    ceilings: np.ndarray,
    first_byte_order: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    top_scores: np.ndarray,
    top_rows: np.ndarray,
) -> None:
    """Fill `top_scores` and `top_rows`. Codes are visited by their first byte, the query's favourite first.

    A code is dropped when its score so far, plus the most that its other bytes could add (`ceilings`), is below the
    k-th best. That is tested after one byte, which discards most trained codes unread, and again after four.
    """
    n_bytes, k = len(columns), top_scores.shape[1]
    last, no_byte = n_bytes - 1, np.zeros(256, np.float32)
    for query in range(len(tables)):
        table = tables[query]
        table1 = table[1] if n_bytes > 1 else no_byte  # unrolled by hand: this is the hot loop
        table2 = table[2] if n_bytes > 2 else no_byte
        table3 = table[3] if n_bytes > 3 else no_byte
        rounding = np.float32(1e-6 * n_bytes * n_bytes * np.abs(table).max())
        after_one, after_four = ceilings[query, 1:].sum() + rounding, ceilings[query, 4:].sum() + rounding
        kth_score = needed = np.float32(-np.inf)
        best = [(kth_score, 0)] * k  # a heap of (score, -row), the worst on top

        for byte in first_byte_order[query]:
            first = table[0, byte]
            if first + after_one < kth_score:
                break
            low = np.searchsorted(columns[0], np.uint8(byte))
            high = np.searchsorted(columns[0], np.uint8(byte), side="right")
            bytes1 = columns[min(1, last), low:high]
            bytes2 = columns[min(2, last), low:high]
            bytes3 = columns[min(3, last), low:high]
            for offset in range(high - low):
                score = first + table1[bytes1[offset]] + table2[bytes2[offset]] + table3[bytes3[offset]]
                if score < needed:
                    continue
                code = low + offset
                for position in range(4, n_bytes):
                    score += table[position, columns[position, code]]
                if score < kth_score:
                    continue
                for member in range(starts[code], starts[code + 1]):
                    if (score, -rows[member]) < best[0]:
                        break
                    heapq.heapreplace(best, (score, -rows[member]))
                kth_score = best[0][0]
                needed = kth_score - after_four

        for rank in range(k - 1, -1, -1):
            top_scores[query, rank], negated_row = heapq.heappop(best)
            top_rows[query, rank] = -negated_row
