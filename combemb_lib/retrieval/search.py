"""Exact top-k search over distinct codes, skipping those that provably cannot enter the result."""

import heapq

import numpy as np

from combemb_lib.retrieval.codes import DistinctCodes
from combemb_lib.retrieval.compiled import compiled, map_on_threads

QUERIES_PER_JOB = 32


def top_k(database: DistinctCodes, tables: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """(Q, M, K) tables -> (Q, k) scores and rows, best first. Among equal scores the lower row comes first."""
    tables, columns = database.checked_tables(tables), database.columns
    scores, rows = np.empty((len(tables), k), np.float32), np.empty((len(tables), k), np.int64)
    first_byte_ends = np.searchsorted(columns[0], np.arange(256, dtype=np.uint8), side="right")
    layout = columns, np.append(0, first_byte_ends).astype(np.uint64), database.starts, database.rows
    scan = compiled(_scan, steps=len(tables) * (columns.shape[1] + 10 * k))

    def search(start: int) -> None:
        job = slice(start, start + QUERIES_PER_JOB)
        byte_tables = database.byte_tables(tables[job])
        if len(columns) < 4:
            byte_tables = np.pad(byte_tables, [(0, 0), (0, 4 - len(columns)), (0, 0)])
        rounding = 1e-6 * len(columns) ** 2 * np.abs(byte_tables).max(axis=(1, 2))
        most = byte_tables.max(axis=2)
        ceilings = most[:, 1:].sum(axis=1) + rounding, most[:, 4:].sum(axis=1) + rounding
        scan(layout, byte_tables, np.argsort(-byte_tables[:, 0]), ceilings, scores[job], rows[job])

    map_on_threads(search, range(0, len(tables), QUERIES_PER_JOB))
    return scores, rows


def _scan(
    layout: tuple[np.ndarray, ...],
    tables: np.ndarray,
    first_byte_order: np.ndarray,
    ceilings: tuple[np.ndarray, np.ndarray],
    top_scores: np.ndarray,
    top_rows: np.ndarray,
) -> None:
    """Fill `top_scores` and `top_rows`. Codes are visited by their first byte, the query's favourite first.

    A code is dropped when its score so far, plus the most that its other bytes could add (`ceilings`), is below the
    k-th best. That is tested after one byte, which discards most trained codes unread, and again after four.
    Codes of fewer than four bytes have tables of zeros for the rest.
    """
    columns, first_byte_starts, starts, rows = layout
    last, k = len(columns) - 1, top_scores.shape[1]
    bytes1, bytes2, bytes3 = columns[min(1, last)], columns[min(2, last)], columns[min(3, last)]
    one = np.uint64(1)  # unsigned positions spare every lookup a test for a negative index
    for query in range(len(tables)):
        table, after_one, after_four = tables[query], ceilings[0][query], ceilings[1][query]
        table1, table2, table3 = table[1], table[2], table[3]
        kth_score = np.float32(-np.inf)
        best = [(kth_score, 0)] * k  # a heap of (score, -row), the worst on top

        for byte in first_byte_order[query]:
            first, code, end = table[0, byte], first_byte_starts[byte], first_byte_starts[byte + 1]
            if first + after_one < kth_score:
                break
            while True:
                score, needed = first, kth_score - after_four
                while code < end:  # the hot loop
                    score = first + table1[bytes1[code]] + table2[bytes2[code]] + table3[bytes3[code]]
                    if score >= needed:
                        break
                    code += one
                if code == end:
                    break
                for position in range(4, len(columns)):
                    score += table[position, columns[position, code]]
                if score >= kth_score:
                    for member in range(starts[code], starts[code + one]):
                        if (score, -rows[member]) < best[0]:
                            break
                        heapq.heapreplace(best, (score, -rows[member]))
                    kth_score = best[0][0]
                code += one

        for rank in range(k - 1, -1, -1):
            top_scores[query, rank], negated_row = heapq.heappop(best)
            top_rows[query, rank] = -negated_row
