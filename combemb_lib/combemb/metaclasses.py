"""Meta-class sets: M different groupings of the S seen classes into K meta-classes, as an (M, S) table."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import combinations, product

import numpy as np
from scipy.special import stirling2

from combemb_lib.checks import check_choice, check_number

MAX_BITS = 1024


def code_shape(bits: int, n_meta_classes: int, n_seen: float = math.inf) -> tuple[int, int]:
    """The number of sets M and of meta-classes K. With too few seen classes to group, K is 2 and the bits hold."""
    check_number("bits", bits, 1, MAX_BITS, whole=True)
    check_number("n_meta_classes", n_meta_classes, 2, 256, whole=True)
    check_choice("n_meta_classes", n_meta_classes, [2**power for power in range(1, 9)])
    cost = int(np.log2(n_meta_classes))
    if bits % cost:
        raise ValueError(f"bits={bits} is impossible: a set of {n_meta_classes} meta-classes takes {cost} bits each.")
    return (int(bits) // cost, int(n_meta_classes)) if n_seen > n_meta_classes else (int(bits), 2)


def random_sets(n_seen: int, n_sets: int, n_meta_classes: int, seed: int = 0) -> np.ndarray:
    """Deal the classes out evenly at random, once for each set."""
    rng = np.random.default_rng(seed)
    return _distinct_sets(lambda: rng.permutation(n_seen) % n_meta_classes, n_sets, n_meta_classes, rng)


def clustered_sets(
    class_embeddings: np.ndarray, n_sets: int, n_meta_classes: int, subspace_width: int = 50, seed: int = 0
) -> np.ndarray:
    """For each set, run k-means on Q = `subspace_width` random columns of the (S, D) class embeddings.

    One start each is deliberate: the best of several would find much the same grouping every time.
    """
    from sklearn.cluster import KMeans

    rng = np.random.default_rng(seed)

    def cluster() -> np.ndarray:
        rows = class_embeddings[:, rng.permutation(class_embeddings.shape[1])[:subspace_width]]
        rows = rows + 1e-6 * rng.standard_normal(rows.shape)  # equal rows would leave a meta-class empty
        return KMeans(n_meta_classes, n_init=1, random_state=rng.integers(2**31)).fit_predict(rows)

    return _distinct_sets(cluster, n_sets, n_meta_classes, rng)


def _distinct_sets(
    propose: Callable[[], np.ndarray], n_sets: int, n_groups: int, rng: np.random.Generator
) -> np.ndarray:
    """Collect proposals. One that repeats an earlier set has classes moved until it is new, if any new one is left."""
    sets: list[np.ndarray] = []
    used: set[bytes] = set()
    for _ in range(n_sets):
        groups = propose()
        if len(used) >= stirling2(min(len(groups), n_groups + 16), n_groups):  # the number of groupings
            used.clear()
        while _partition(groups) in used:
            movable = np.flatnonzero(np.bincount(groups)[groups] > 1)
            groups[rng.choice(movable)] = rng.integers(n_groups)
        used.add(_partition(groups))
        sets.append(groups)
    return _separate_codewords(np.array(sets, dtype=np.int64), n_groups)


def _partition(groups: np.ndarray) -> bytes:
    """Equal for two sets that differ only in how their meta-classes are numbered."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse].tobytes()


def _separate_codewords(sets: np.ndarray, n_groups: int) -> np.ndarray:
    """Move each class that shares its whole codeword to the nearest free one that keeps the sets distinct."""
    n_sets, n_seen = sets.shape
    owners = Counter(map(tuple, sets.T))
    n_distinct = len(set(map(_partition, sets)))
    for seen in range(n_seen):
        old = tuple(sets[:, seen])
        if owners[old] == 1 or len(owners) == n_groups**n_sets:
            continue
        changes = (
            (list(places), subcodes)
            for distance in range(1, n_sets + 1)
            for places in combinations(range(n_sets), distance)
            for subcodes in product(range(n_groups), repeat=distance)
        )
        for places, subcodes in changes:
            sets[places, seen] = subcodes
            if tuple(sets[:, seen]) not in owners and len(set(map(_partition, sets))) >= n_distinct:
                break
            sets[:, seen] = old
        owners[old] -= 1
        owners[tuple(sets[:, seen])] += 1
    return sets
