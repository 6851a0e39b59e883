"""Exact top-k search over distinct codes, skipping those that provably cannot enter the result.

A byte's *loss* is how far it scores below the best value of that byte. A code can reach the k-th best score only if its
losses add up to no more than the *slack* between that score and the perfect one. Share the slack among the code's pairs
of bytes, and at least one pair must stay within its share. So the codes are grouped by each pair in turn, and only
groups within their share are read. This is multi-index hashing (Norouzi et al., CVPR 2012), for score tables.
"""

import heapq
from collections.abc import Sequence

import numpy as np

from combemb_lib.retrieval.codes import DistinctCodes
from combemb_lib.retrieval.compiled import compiled, map_on_threads

QUERIES_PER_JOB = 32  # at most 255: `_scan` numbers them with a byte
# With fewer distinct codes than this, or longer ones, grouping by the first pair alone is quicker.
MANY_CODES = 50_000
MOST_BYTES = 11


class Segment(DistinctCodes):
    """Consecutive rows of a database, from `first_row` on, arranged for search.

    Attributes:
        members, group_starts: group g, the codes that agree in one pair of bytes, is
            `members[group_starts[g] : group_starts[g + 1]]`. `second_bytes[g]` is its pair's second byte.
        member_bytes: (pairs * U, G) uint8, a copy of each member's code, so that a group is read in one go.
        pairs, first_bytes, run_starts: run r, the groups that agree in a pair's first byte, goes from group
            `run_starts[r]` up to `run_starts[r + 1]`.
    """

    def __init__(self, subcodes: np.ndarray, n_levels: int, first_row: int) -> None:
        super().__init__(subcodes, n_levels)
        self.first_row, self.end_row = first_row, first_row + len(subcodes)
        columns = _at_least_two_bytes(self.columns, axis=0)
        n_bytes, n_codes = columns.shape
        self.n_pairs = n_bytes // 2 if n_codes >= MANY_CODES and n_bytes <= MOST_BYTES else 1

        values = [columns[2 * pair].astype(np.uint16) << 8 | columns[2 * pair + 1] for pair in range(self.n_pairs)]
        self.members = np.concatenate([np.argsort(value, kind="stable").astype(np.uint32) for value in values])
        self.member_bytes = np.ascontiguousarray(columns.T).take(self.members, axis=0)
        sizes = np.concatenate([np.bincount(value, minlength=2**16) for value in values])
        groups = np.flatnonzero(sizes > 0)
        self.group_starts = np.append(0, sizes[groups].cumsum()).astype(np.uint64)  # unsigned indexes are quicker
        self.second_bytes = (groups % 256).astype(np.uint8)
        runs, run_starts = np.unique(groups // 256, return_index=True)
        self.pairs, self.first_bytes = np.divmod(runs, 256)
        self.run_starts = np.append(run_starts, len(groups)).astype(np.uint64)


def top_k(segments: Sequence[Segment], tables: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """(Q, M, K) tables -> (Q, k) scores and rows, best first. Among equal scores the lower row comes first."""
    tables = segments[0].checked_tables(tables)
    scores, rows = np.full((len(tables), k), -np.inf, np.float32), np.zeros((len(tables), k), np.int64)
    scan = compiled(
        _scan, steps=len(tables) * sum(len(segment.members) + len(segment.pairs) + 10 * k for segment in segments)
    )

    def search(start: int) -> None:
        job = slice(start, start + QUERIES_PER_JOB)
        byte_tables = _at_least_two_bytes(segments[0].byte_tables(tables[job]), axis=1)
        for segment in segments:
            ceilings, costs = _bounds(byte_tables, segment.n_pairs)
            run_order = np.argsort(costs[:, segment.pairs, 0, segment.first_bytes])
            scan(
                (segment.pairs, segment.first_bytes, segment.run_starts),
                (segment.second_bytes, segment.group_starts, segment.members, segment.member_bytes),
                (segment.starts, segment.rows, segment.first_row, (0,) * byte_tables.shape[1]),
                (byte_tables, ceilings, costs, np.ascontiguousarray(run_order)),
                scores[job],
                rows[job],
            )

    map_on_threads(search, range(0, len(tables), QUERIES_PER_JOB))
    return scores, rows


def _bounds(byte_tables: np.ndarray, n_pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """(Q,) perfect scores, with room for rounding, and (Q, pairs, 2, values) *costs*: losses over their pair's share.

    Any shares that add up to 1 give the exact result. Pairs whose scores vary most get most, as they exclude most.
    """
    n_queries, n_bytes, _ = byte_tables.shape
    best = byte_tables.max(axis=2, keepdims=True)
    rounding = 1e-6 * n_bytes**2 * np.abs(byte_tables).max(axis=(1, 2))
    losses = (best - byte_tables)[:, : 2 * n_pairs].reshape(n_queries, n_pairs, 2, -1)
    if n_pairs > 1:
        spreads = losses.max(axis=(2, 3), keepdims=True) + np.finfo(np.float32).tiny
        weights = (spreads / spreads.max(axis=1, keepdims=True)) ** 1.2 + 1e-6
        losses = losses * (weights.sum(axis=1, keepdims=True) / weights)
    return best.sum(axis=(1, 2)) + rounding, np.ascontiguousarray(losses)


def _scan(
    runs: tuple, groups: tuple, database: tuple, queries: tuple, top_scores: np.ndarray, top_rows: np.ndarray
) -> None:
    """Improve the sorted `top_scores` and `top_rows` with one segment's rows. The cheapest runs are read first."""
    pairs, first_bytes, run_starts = runs
    second_bytes, group_starts, members, member_bytes = groups
    starts, rows, first_row, one_a_byte = database  # a tuple's length is compiled in, which unrolls the sum
    tables, ceilings, costs, run_order = queries
    k = top_scores.shape[1]
    last_offered_to = np.zeros(len(starts), np.uint8)  # a code is in several groups, but may enter a result only once
    cheap_groups = np.empty(256, np.uint32)
    for query in range(len(tables)):
        table = tables[query]
        # A heap, the worst on top.
        best = [(top_scores[query, rank], -top_rows[query, rank]) for rank in range(k - 1, -1, -1)]
        kth_score = best[0][0]

        for run in run_order[query]:
            first_cost, second_costs = costs[query, pairs[run], 0, first_bytes[run]], costs[query, pairs[run], 1]
            slack, n_cheap = ceilings[query] - kth_score, 0
            if first_cost > slack:
                break
            for group in range(run_starts[run], run_starts[run + 1]):  # without a branch, which would be mispredicted
                cheap_groups[n_cheap] = group
                n_cheap += first_cost + second_costs[second_bytes[group]] <= slack
            for group in cheap_groups[:n_cheap]:
                for member in range(group_starts[group], group_starts[group + 1]):
                    score = np.float32(0)
                    for position in range(len(one_a_byte)):
                        score += table[position, member_bytes[member, position]]
                    if score < kth_score or last_offered_to[members[member]] == query + 1:
                        continue
                    code = members[member]
                    last_offered_to[code] = query + 1
                    for place in range(starts[code], starts[code + 1]):
                        candidate = score, -(first_row + rows[place])
                        if candidate < best[0]:
                            break
                        heapq.heapreplace(best, candidate)
                    kth_score = best[0][0]

        for rank in range(k - 1, -1, -1):
            top_scores[query, rank], negated_row = heapq.heappop(best)
            top_rows[query, rank] = -negated_row


def _at_least_two_bytes(array: np.ndarray, axis: int) -> np.ndarray:
    return array if array.shape[axis] > 1 else np.concatenate([array, np.zeros_like(array)], axis)
