import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from combemb_lib.retrieval import evaluate_codes, evaluate_scores, mean_average_precision
from tests.reference.retrieval import over_every_tie_order, table_scores

pytestmark = pytest.mark.usefixtures("both_ways")
SCORE = st.sampled_from([-np.inf, -1e308, -1.0, -0.0, 0.0, 5e-324, 1.0, 1.0 + 1e-12, 1e308, np.inf])


def test_worked_examples():
    assert mean_average_precision([[1, 1, 1, 1]], [0], [0, 0, 1, 1]) == pytest.approx(0.6806, abs=5e-5)
    assert mean_average_precision([[3, 2, 1]], ["cat"], ["cat", "dog", "cat"]) == pytest.approx(5 / 6)


@given(st.lists(st.tuples(SCORE, st.booleans()), min_size=1, max_size=7).filter(lambda items: items[0][1]))
def test_agrees_with_every_order_of_the_ties(items):
    scores, relevant = map(np.array, zip(*items, strict=True))
    average_precision, hits = over_every_tie_order(scores, relevant)
    result = evaluate_scores([scores], [1], relevant.astype(int))
    assert result.map == pytest.approx(average_precision)
    assert result.precision_at_k == pytest.approx(hits / np.arange(1, len(hits) + 1))
    assert result.precision == pytest.approx(hits[result.ranks - 1] / result.ranks)
    assert result.recall == pytest.approx(hits[result.ranks - 1] / relevant.sum())


def test_agrees_with_scikit_learn_without_ties():
    rng = np.random.default_rng(0)
    scores, queries, items = rng.standard_cauchy((20, 500)), rng.integers(4, size=20), rng.integers(4, size=500)
    expected = np.mean([average_precision_score(items == queries[row], scores[row]) for row in range(20)])
    result = evaluate_scores(scores, queries, items)
    assert result.map == pytest.approx(expected)
    top = items[np.argsort(-scores)[:, :100]] == queries[:, None]
    assert result.precision_at_k == pytest.approx(top.cumsum(axis=1).mean(axis=0) / np.arange(1, 101))


@given(st.integers(1, 9), st.sampled_from([1, 2, 3, 4, 16, 200]), st.integers(0, 99))
def test_codes_score_as_their_matrix_does_in_any_database_order(n_digits, n_levels, seed):
    rng = np.random.default_rng(seed)
    tables = rng.normal(size=(6, n_digits, n_levels)).astype(np.float32)
    codes = rng.integers(n_levels, size=(12, n_digits))[rng.integers(12, size=80)]
    queries, items, order = rng.integers(3, size=6), np.arange(80) % 3, rng.permutation(80)
    expected = evaluate_scores(table_scores(tables, codes), queries, items)
    result = evaluate_codes(tables, codes, queries, items)
    shuffled = evaluate_codes(tables, codes[order], queries, items[order])
    assert shuffled.map == result.map == pytest.approx(expected.map)
    assert shuffled.recall.tolist() == result.recall.tolist() == pytest.approx(expected.recall)


def test_sharing_any_label_is_relevant():
    items = np.array([[1, 0, 0], [0, 0, 1], [0, 1, 1], [0, 0, 0]])
    result = evaluate_scores([[4, 3, 2, 1]] * 2, [[1, 1, 0], [0, 0, 0]], items)
    assert (result.map, result.n_queries, result.n_skipped) == (pytest.approx(5 / 6), 1, 1)


def test_queries_without_a_match_are_left_out_and_unlabelled_rows_match_nothing():
    result = evaluate_scores([[2, 1]] * 3, [0, 7, -1], [-1, 0])
    assert (result.map, result.n_queries, result.n_skipped) == (pytest.approx(0.5), 1, 2)


@pytest.mark.parametrize(
    ("scores", "queries", "items", "cause"),
    [
        ([1.0, 2.0], [0], [0, 1], "queries, database"),
        ([[1.0, np.nan]], [0], [0, 1], "NaN"),
        ([[1.0, 2.0]], [0, 1], [0], "Expected 1 query labels"),
        ([[1.0, 2.0]], [[0, 1]], [0, 1], "same kind"),
        ([[1.0, 2.0]], [[0]], [[0], [1]], "flat"),
        ([[1.0, 2.0]], [5], [0, 1], "No query has a relevant"),
        (np.zeros((1, 0)), [0], [], "no database items"),
    ],
)
def test_bad_input_names_its_cause(scores, queries, items, cause):
    with pytest.raises(ValueError, match=cause):
        mean_average_precision(scores, queries, items)


def test_memory_stays_far_below_the_score_matrix(both_ways, monkeypatch):
    monkeypatch.setattr("combemb_lib.retrieval.compiled.SMALL_JOB", -1)
    rng = np.random.default_rng(0)
    tables, codes = rng.normal(size=(1000, 12, 4)), rng.integers(4, size=(20_000, 12))
    queries, items = rng.integers(10, size=1000), rng.integers(10, size=20_000)
    evaluate_codes(tables[:1], codes, queries[:1], items)
    tracemalloc.start()
    result = evaluate_codes(tables, codes, queries, items)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.map == pytest.approx(0.1, abs=0.005)
    assert peak < 1000 * 20_000 * 4 / 5
