"""Retrieval scores over the whole database, as expectations over the orders of tied items.

Short codes tie heavily, and a score that broke ties by position would depend on how the database is stored.
He et al., "Hashing as Tie-Aware Learning to Rank" (arXiv 1705.08562), give the closed form for average precision.

Labels are (N,) classes, where an item is relevant if it has the query's class and -1 matches nothing, or (N, C) 0/1
rows, where it is relevant if it shares a label. Queries with nothing relevant are left out, and counted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from combemb_lib.retrieval.codes import DistinctCodes
from combemb_lib.retrieval.compiled import compiled, map_on_threads

TOP_RANKS = 100
CURVE_POINTS = 200
SCORES_PER_JOB = 2**17  # bounds memory, and keeps a job in the processor's cache
QUERIES_PER_JOB = 256


@dataclass
class RetrievalScores:
    """Means over the queries that have something relevant."""

    map: float
    precision_at_k: np.ndarray  # among the first 1, 2, ..., 100 items (fewer in a smaller database)
    ranks: np.ndarray  # 200 list lengths, rising geometrically from 1 to the whole database
    precision: np.ndarray  # the PR curve: precision and recall at each of `ranks`
    recall: np.ndarray
    n_queries: int  # scored
    n_skipped: int  # left out, with nothing relevant


def mean_average_precision(scores: ArrayLike, query_labels: ArrayLike, database_labels: ArrayLike) -> float:
    """Tie-aware mAP of (queries, database) scores, higher being closer."""
    return evaluate_scores(scores, query_labels, database_labels).map


def evaluate_scores(scores: ArrayLike, query_labels: ArrayLike, database_labels: ArrayLike) -> RetrievalScores:
    """mAP and curves of (queries, database) scores, higher being closer."""
    matrix = np.asarray(scores)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
        raise ValueError(f"scores must be a (queries, database) array of numbers; got {matrix.dtype} {matrix.shape}.")
    if matrix.size and np.isnan(matrix.min()):
        raise ValueError("scores hold NaN, which cannot be ranked. Look for zero-length or NaN features.")
    dtype = np.result_type(matrix.dtype, np.float32)
    columns = np.arange(matrix.shape[1])
    return _evaluate(lambda rows: matrix[rows].astype(dtype, "C"), len(matrix), columns, query_labels, database_labels)


def evaluate_codes(
    tables: ArrayLike, database_codes: ArrayLike, query_labels: ArrayLike, database_labels: ArrayLike
) -> RetrievalScores:
    """mAP and curves of asymmetric search, without ever holding all the scores.

    tables: (Q, M, K), the queries' `score_tables`. database_codes: (N, M) subcodes, from `encode`.
    """
    tables = np.asarray(tables)
    if tables.ndim != 3:
        raise ValueError(f"tables must be (queries, subcodes, levels), as `score_tables` gives; got {tables.shape}.")
    database = DistinctCodes(np.asarray(database_codes), tables.shape[2])
    checked = database.checked_tables(tables)
    return _evaluate(
        lambda rows: database.scores(checked[rows]), len(tables), database.code_of_row, query_labels, database_labels
    )


def _evaluate(
    score: Callable[[np.ndarray], np.ndarray],
    n_queries: int,
    column_of_item: np.ndarray,
    query_labels: ArrayLike,
    database_labels: ArrayLike,
) -> RetrievalScores:
    """`score` maps query rows to (rows, U) scores; the items that share one of those U columns always tie."""
    n_items, items_in_column = len(column_of_item), np.bincount(column_of_item)
    queries = _checked_labels(query_labels, n_queries, "query")
    items = _checked_labels(database_labels, n_items, "database")
    if queries.shape[1:] != items.shape[1:]:
        raise ValueError(f"Query labels {queries.shape} and database labels {items.shape} must be of the same kind.")
    ranks = np.geomspace(1, n_items, CURVE_POINTS).round().astype(np.int64)
    cutoffs = np.union1d(np.arange(1, min(TOP_RANKS, n_items) + 1), ranks)
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, n_items + 1)))
    rank = compiled(_rank, steps=n_queries * (len(items_in_column) + len(cutoffs)))

    def totals(rows: np.ndarray) -> np.ndarray:
        """For queries with equal labels: their count, then sums of AP and of precision and recall at each cutoff."""
        label = queries[rows[0]]
        relevant = items[:, label].any(axis=1) if items.ndim == 2 else (items == label) & (label != -1)
        columns, hits_in_column = np.unique(column_of_item[relevant], return_counts=True)
        if not len(columns):
            return np.zeros(2 + 2 * len(cutoffs))
        precision_sum, hits, n_relevant = 0.0, np.zeros(len(cutoffs)), hits_in_column.sum()
        for chunk in _chunks(rows, SCORES_PER_JOB // len(items_in_column) + 1):
            scores = score(chunk)
            order = np.argsort(scores.take(columns, axis=1))
            precision_sum += rank(scores, items_in_column, columns, hits_in_column, order, harmonic, cutoffs, hits)
        return np.r_[len(rows), precision_sum / n_relevant, hits / cutoffs, hits / n_relevant]

    kind = np.unique(queries, axis=0, return_inverse=True)[1].ravel()
    alike = np.split(np.argsort(kind, kind="stable"), np.cumsum(np.bincount(kind))[:-1])
    total = np.sum(map_on_threads(totals, [job for rows in alike for job in _chunks(rows, QUERIES_PER_JOB)]), axis=0)
    if not (n_scored := int(total[0])):
        raise ValueError("No query has a relevant database item. Check that both sets of labels name the same classes.")
    precision, recall = total[2:].reshape(2, -1) / n_scored
    on_curve = np.searchsorted(cutoffs, ranks)
    return RetrievalScores(
        map=min(float(total[1] / n_scored), 1.0),
        precision_at_k=precision[:TOP_RANKS],
        ranks=ranks,
        precision=precision[on_curve],
        recall=recall[on_curve],
        n_queries=n_scored,
        n_skipped=n_queries - n_scored,
    )


def _rank(
    scores: np.ndarray,
    items_in_column: np.ndarray,
    relevant_columns: np.ndarray,
    hits_in_column: np.ndarray,
    orders: np.ndarray,
    harmonic: np.ndarray,
    cutoffs: np.ndarray,
    hits_at_cutoff: np.ndarray,
) -> float:
    """Add each query's expected hits to `hits_at_cutoff`, and return the expected sum of precision over all hits.

    Only the relevant columns are sorted (`orders`, rising). Their distinct scores are the *levels*; the rest of the
    database is merely counted into the slots at and between levels.
    """
    levels, hits = np.empty(len(relevant_columns), np.float64), np.empty(len(relevant_columns), np.int64)
    n_bins = min(4 * len(relevant_columns), 8192)
    precision_sum = 0.0
    for query in range(len(scores)):
        row, n_levels = scores[query], 0
        for relevant in orders[query]:
            if n_levels == 0 or row[relevant_columns[relevant]] != levels[n_levels - 1]:
                levels[n_levels], hits[n_levels] = row[relevant_columns[relevant]], 0
                n_levels += 1
            hits[n_levels - 1] += hits_in_column[relevant]

        # Equal-width bins over the levels leave the binary search below almost nothing to do.
        lowest, highest = float(levels[0]), float(levels[n_levels - 1])
        scale = n_bins / (highest - lowest) if 1e-300 < highest - lowest < 1e300 else 0.0
        levels_below_bin = np.zeros(n_bins + 2, np.int64)
        for level in range(n_levels):
            levels_below_bin[(int((levels[level] - lowest) * scale) if scale else 0) + 1] += 1
        levels_below_bin = np.cumsum(levels_below_bin)

        slots = np.zeros(2 * n_levels + 1, np.int64)  # 2j + 1: tied with level j; 2j + 2: just above it
        for column in range(len(row)):
            value = float(row[column])
            if value < lowest:
                continue
            slot = 2 * n_levels
            if value <= highest:
                in_bin = int((value - lowest) * scale) if scale else 0
                low, high = levels_below_bin[in_bin], levels_below_bin[in_bin + 1]
                while low < high:
                    middle = (low + high) >> 1
                    low, high = (middle + 1, high) if levels[middle] < value else (low, middle)
                slot = 2 * low + int(levels[low] == value)
            slots[slot] += items_in_column[column]

        above, found, cutoff = 0, 0, 0  # items and hits ranked above the current level
        for level in range(n_levels - 1, -1, -1):
            above += slots[2 * level + 2]
            tied, hit = slots[2 * level + 1], hits[level]
            # Place t of the tie is a hit with chance hit/tied, and then has 1 + found + (t - 1) * others hits so far.
            others = (hit - 1) / max(tied - 1, 1)
            reciprocal_ranks = harmonic[above + tied] - harmonic[above]
            precision_sum += hit / tied * (tied * others + (1 + found - (above + 1) * others) * reciprocal_ranks)
            while cutoff < len(cutoffs) and cutoffs[cutoff] <= above + tied:
                hits_at_cutoff[cutoff] += found + max(cutoffs[cutoff] - above, 0) * hit / tied
                cutoff += 1
            above, found = above + tied, found + hit
        hits_at_cutoff[cutoff:] += found
    return precision_sum


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _checked_labels(labels: ArrayLike, count: int, role: str) -> np.ndarray:
    array = np.asarray(labels)
    if not count:
        raise ValueError(f"There are no {role} items to score.")
    if array.ndim not in (1, 2) or len(array) != count:
        raise ValueError(f"Expected {count} {role} labels, as (N,) classes or (N, C) 0/1 rows; got {array.shape}.")
    if array.dtype.kind == "O":
        array = np.array(array.tolist())
    if array.ndim == 1:
        return array
    if array.shape[1] < 2 or not np.isin(array, (0, 1)).all():
        raise ValueError(f"(N, C) {role} labels are 0 or 1 for two or more labels. Give classes as a flat (N,) array.")
    return np.asfortranarray(array, bool)
