import copy
import pickle
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib import load_index
from combemb_lib.retrieval import Index, pack_codes, unpack_codes
from combemb_lib.storage import DamagedFileError
from tests.reference.retrieval import GivenCodes, table_scores

LEVELS = st.sampled_from([1, 2, 3, 4, 5, 8, 16, 100, 256])


@pytest.fixture(scope="module", autouse=True)
def several_pairs_from_40_codes_on():
    with patch("combemb_lib.retrieval.search.MANY_CODES", 40):
        yield


def problem(n_digits=12, n_levels=4, seed=0, n_distinct=60):
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_levels, size=(n_distinct, n_digits))[rng.integers(n_distinct, size=150)]
    return rng.normal(size=(5, n_digits, n_levels)).astype(np.float32), codes


@given(st.integers(1, 40), LEVELS)
def test_packing_loses_nothing(n_digits, n_levels):
    _, codes = problem(n_digits, n_levels)
    assert np.array_equal(unpack_codes(pack_codes(codes, n_levels), n_digits, n_levels), codes)


@pytest.mark.parametrize(("n_digits", "n_levels"), [(24, 2), (12, 4), (8, 8), (6, 16), (4, 64), (3, 256)])
def test_24_bits_take_3_bytes(n_digits, n_levels):
    assert Index(GivenCodes(n_levels), problem(n_digits, n_levels)[1]).codes.nbytes == 150 * 3


@pytest.mark.usefixtures("both_ways")
@given(st.integers(1, 30), LEVELS, st.sampled_from([1, 7, 150, 999]), st.sampled_from([0, 1, 1e4]), st.booleans())
def test_search_is_a_stable_sort_of_all_scores(n_digits, n_levels, k, offset, whole_numbers):
    tables, codes = problem(n_digits, n_levels, seed=k)
    tables = (tables.round() if whole_numbers else tables) - offset
    index = Index(GivenCodes(n_levels), codes)
    every_score = index.scores(tables)
    assert every_score == pytest.approx(table_scores(tables, codes), rel=1e-5, abs=1e-5)
    scores, rows = index.search(tables, k)
    assert np.array_equal(rows, np.argsort(-every_score, kind="stable")[:, :k])
    assert np.array_equal(scores, np.take_along_axis(every_score, rows, axis=1))


@pytest.mark.usefixtures("both_ways")
@given(st.lists(st.integers(0, 40), max_size=8), st.sampled_from([3, 24]), st.sampled_from([1, 7, 999]))
def test_an_index_that_grew_answers_like_one_built_at_once(batch_sizes, n_digits, k):
    tables, codes = problem(n_digits)
    index, tables = Index(GivenCodes(4), codes[:90]), tables.round()
    with patch.multiple("combemb_lib.retrieval.index", SMALLEST_SEGMENT=1, SEGMENT_RATIO=2):
        for size in batch_sizes:
            index.add(codes[len(index) :][:size])
            whole = Index(GivenCodes(4), codes[: len(index)])
            np.testing.assert_equal(index.search(tables, k), whole.search(tables, k))
            assert np.array_equal(index.scores(tables), whole.scores(tables))


@pytest.mark.parametrize(("n_digits", "n_levels"), [(24, 4), (48, 2), (5, 256), (64, 4)])
@pytest.mark.parametrize("weights", ["equal", "uneven", "some zero", "zero"])
def test_skipping_loses_no_result_among_many_codes(n_digits, n_levels, weights):
    rng = np.random.default_rng(0)
    uneven = rng.lognormal(0, 3, (40, n_digits, 1))
    scale = {"equal": 1, "uneven": uneven, "some zero": uneven > 5, "zero": 0}[weights]
    tables = rng.normal(size=(40, n_digits, n_levels)) * scale
    index = Index(GivenCodes(n_levels), rng.integers(n_levels, size=(10_000, n_digits)))
    assert np.array_equal(index.search(tables, 20)[1], np.argsort(-index.scores(tables), kind="stable")[:, :20])


def test_adding_a_row_neither_copies_nor_sorts_the_others():
    tables, codes = problem()
    index = Index(GivenCodes(4), codes.repeat(20, axis=0), map(str, range(3000)))
    index.search(tables)
    before, paths, (segment,) = index.codes, index.paths, index._segments
    index.add(codes[:1], "new")
    index.search(tables)
    assert np.shares_memory(before, index.codes) and np.shares_memory(paths, index.paths)
    assert index._segments[0] is segment and len(before) == 3000 and index.paths[-1] == "new"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda index: pickle.loads(pickle.dumps(index))])
def test_a_copy_grows_apart(duplicate):
    _, codes = problem()
    index = Index(GivenCodes(4), codes[:100], map(str, range(100)))
    index.paths = np.array([f"moved/{path}" for path in index.paths])
    other = duplicate(index)
    index.add(codes[100:101], "a longer name than the others")
    other.add(codes[101:102], "another name that is long")
    assert np.array_equal(index.digits, codes[:101]) and np.array_equal(other.digits[100], codes[101])
    assert index.paths[99:].tolist() == ["moved/99", "a longer name than the others"]
    assert other.paths[99:].tolist() == ["moved/99", "another name that is long"]


def test_equal_codes_tie_exactly():
    tables, codes = problem(n_digits=36, n_distinct=3)
    assert [len(set(row)) for row in Index(GivenCodes(4), codes).scores(tables)] == [3] * 5


def test_grows_saves_and_loads(tmp_path):
    tables, codes = problem()
    paths = [f"café {row}.jpg" for row in range(150)]
    index = Index(GivenCodes(4), codes[:100], paths[:100])
    index.search(tables)
    index.add(codes[100:], paths[100:])
    scores, rows = index.search(tables)
    index.save(tmp_path / "index")
    loaded = load_index(tmp_path / "index")
    for other in (loaded, Index(GivenCodes(4), codes)):
        np.testing.assert_equal(other.search(tables), (scores, rows))
    assert loaded.paths[rows][0].tolist() == [paths[row] for row in rows[0]]

    (tmp_path / "index").write_bytes((tmp_path / "index").read_bytes()[:-9])
    with pytest.raises(DamagedFileError):
        load_index(tmp_path / "index")


@pytest.mark.parametrize(("n_digits", "n_levels"), [(24, 4), (6, 4), (12, 2), (5, 8), (7, 3), (1, 100)])
def test_faiss_gives_the_same_scores(n_digits, n_levels):
    faiss = pytest.importorskip("faiss")
    tables, codes = problem(n_digits, n_levels)
    index = Index(GivenCodes(n_levels), codes)
    exported = faiss.deserialize_index(faiss.serialize_index(index.to_faiss()))
    scores, rows = exported.search(tables.reshape(5, -1), 20)
    assert scores == pytest.approx(index.search(tables, 20)[0], abs=1e-4)
    assert scores == pytest.approx(np.take_along_axis(index.scores(tables), rows, axis=1), abs=1e-4)


def test_bad_input_names_its_cause_and_changes_nothing():
    tables, codes = problem()
    index = Index(GivenCodes(4), codes, paths=map(str, range(150)))
    for call, cause in [
        (lambda: index.search(tables, k=0), "from 1 up; got 0"),
        (lambda: index.search(tables, k=2.5), "whole number"),
        (lambda: index.search(tables * np.nan), "NaN"),
        (lambda: index.search(tables[:, :6]), r"\(12, 4\) score table"),
        (lambda: index.add(codes), "path for every row"),
        (lambda: index.add(codes, "one.jpg"), "1 paths for 150 rows"),
        (lambda: index.add(codes[:1, :4], ["one.jpg"]), "12 subcodes; got 4"),
        (lambda: index.add(codes[:1] + 4, ["one.jpg"]), r"0\.\.3"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert len(index) == len(index.paths) == 150
