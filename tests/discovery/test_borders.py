import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from combemb_lib.discovery import borders
from combemb_lib.discovery.borders import GUESS_WEIGHT, fit_borders


def clustered(seed, count, size):
    rng = np.random.default_rng(seed)
    groups = np.append(np.arange(count), rng.integers(count, size=size))
    rows = normalize(rng.normal(size=(count, 6))[groups] + rng.normal(size=(len(groups), 6))).astype(np.float32)
    return rows, np.where((groups < 2) & (np.arange(len(groups)) % 3 < 2), groups, -1), groups


@given(st.integers(0, 100), st.integers(3, 6), st.integers(0, 400))
def test_the_borders_are_those_of_a_weighted_logistic_regression(seed, count, size):
    rows, y, groups = clustered(seed, count, size)
    weights = np.where((y < 0) & (groups < 2), GUESS_WEIGHT, 1)
    weights *= max(len(rows) / count, 50) / np.bincount(groups, weights)[groups]
    reference = LogisticRegression(alpha=2, fit_intercept=False, tol=1e-8).fit(rows.astype(float), groups, weights)
    np.testing.assert_allclose(fit_borders(rows, y, groups, 2, 100), reference.coef_, atol=0.03)


def test_chunks_change_nothing(monkeypatch):
    whole = fit_borders(*clustered(0, 4, 100), 2, 5)
    monkeypatch.setattr(borders, "_CHUNK", 7)
    np.testing.assert_allclose(fit_borders(*clustered(0, 4, 100), 2, 5), whole, atol=1e-4)


@pytest.mark.parametrize("groups", [[0, 0, 0], [0, 0, 1], [0, 2, 5]])
def test_one_or_two_groups_and_empty_ones(groups):
    rows = np.eye(3, dtype=np.float32)
    found = (rows @ fit_borders(rows, np.array([0, -1, -1]), np.array(groups), 2, 10).T).argmax(1)
    assert np.unique(groups)[found].tolist() == groups
