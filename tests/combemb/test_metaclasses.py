import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import stirling2

from combemb_lib.combemb.metaclasses import clustered_sets, code_shape, random_sets


@given(st.integers(2, 30), st.integers(1, 14), st.booleans(), st.integers(0, 1000))
@example(5, 12, True, 0)
@example(16, 2, True, 0)
@example(30, 2, False, 0)
def test_sets_are_full_distinct_and_tell_classes_apart(n_seen, half_bits, clustered, seed):
    n_sets, n_groups = code_shape(2 * half_bits, 4, n_seen)
    assert n_sets * np.log2(n_groups) == 2 * half_bits
    embeddings = np.random.default_rng(seed).integers(2, size=(n_seen, 3)).astype(float)  # many equal rows
    shape = n_sets, n_groups
    sets = clustered_sets(embeddings, *shape, seed=seed) if clustered else random_sets(n_seen, *shape, seed)
    assert all(set(groups) == set(range(n_groups)) for groups in sets)
    partitions = {(groups[:, None] == groups).tobytes() for groups in sets}
    assert len(partitions) == min(n_sets, stirling2(n_seen, n_groups, exact=True))
    assert len(np.unique(sets, axis=1).T) == min(n_seen, n_groups**n_sets)


def test_clustering_groups_similar_classes():
    rng = np.random.default_rng(0)
    families = np.arange(24) % 4
    first = clustered_sets(rng.normal(size=(4, 80))[families] + 0.1 * rng.normal(size=(24, 80)), 12, 4)
    shared = (first[:, :, None] == first[:, None]).mean(0)
    related = families[:, None] == families
    assert shared[related].mean() > 0.7 > 0.15 > shared[~related].mean()


@pytest.mark.parametrize("bits", [0, -8, 7, 12.5, "24", True, 10**6])
def test_impossible_bits_are_named(bits):
    with pytest.raises(ValueError, match="bits"):
        code_shape(bits, 4, 7)
