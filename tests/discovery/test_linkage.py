import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from combemb_lib.discovery.linkage import linkage_cuts

HEIGHTS = [0.05, 0.3, 0.7, 1.9]


def unit_rows(seed, count):
    return normalize(np.random.default_rng(seed).normal(size=(count, 4))).astype(np.float32)


@given(st.integers(0, 99), st.integers(2, 60))
def test_the_cuts_are_those_of_scipy(seed, count):
    rows = unit_rows(seed, count)
    tree = linkage(rows, "average", "cosine")
    for height, groups in zip(HEIGHTS, linkage_cuts(rows, np.full(count, -1), HEIGHTS), strict=True):
        assert adjusted_rand_score(groups, fcluster(tree, height, "distance")) == 1


@given(st.integers(0, 99), st.integers(1, 4))
def test_seen_classes_keep_their_numbers_and_never_merge(seed, n_seen):
    y = np.random.default_rng(seed).permutation(np.r_[np.arange(n_seen).repeat(2), np.full(30, -1)])
    *_, last = cuts = list(linkage_cuts(unit_rows(seed, len(y)), y, HEIGHTS))
    assert all((groups[y >= 0] == y[y >= 0]).all() for groups in cuts) and last.max() == n_seen - 1


def test_copies_merge_at_once():
    groups = next(linkage_cuts(np.eye(2, dtype=np.float32).repeat(1500, 0), np.full(3000, -1), [0.1]))
    assert groups.tolist() == [0] * 1500 + [1] * 1500
