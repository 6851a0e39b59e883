"""Slow, obvious retrieval: oracles for the library, and the usual toolkit code as a speed baseline."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from combemb_lib.storage import Storable


@dataclass
class GivenCodes(Storable):
    """An encoder whose database rows are already subcodes, and whose queries are already score tables."""

    n_levels_: int

    def encode(self, X):
        return np.asarray(X)

    def score_tables(self, X):
        return np.asarray(X)


def table_scores(tables, codes):
    """(Q, M, K) tables and (N, M) subcodes -> (Q, N) scores, one subcode at a time."""
    return sum(tables[:, digit, codes[:, digit]].astype(np.float64) for digit in range(codes.shape[1]))


def over_every_tie_order(scores, relevant):
    """One query's mean AP, and mean hits among the first 1..N items, over all orders of its tied items."""
    ties = [relevant[scores == value] for value in np.unique(scores)[::-1]]
    rankings = np.array([np.concatenate(order) for order in product(*map(permutations, ties))])
    hits = rankings.cumsum(axis=1)
    precisions = hits / np.arange(1, len(scores) + 1)
    return (precisions * rankings).sum(axis=1).mean() / relevant.sum(), hits.mean(axis=0)


def argsort_map(tables, codes, query_labels, database_labels):
    """mAP as hashing toolkits compute it: a matrix product and an argsort a query, with ties left to the sort."""
    one_hot = np.eye(tables.shape[2], dtype=np.float32)[codes].reshape(len(codes), -1)
    precisions = []
    for table, label in zip(tables, query_labels, strict=True):
        ranks = np.flatnonzero((database_labels == label)[np.argsort(-(one_hot @ table.ravel()))]) + 1
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return float(np.mean(precisions))
