import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib import load_index
from combemb_lib.retrieval import Index, pack_codes, unpack_codes
from combemb_lib.storage import DamagedFileError
from tests.reference.retrieval import GivenCodes, table_scores

LEVELS = st.sampled_from([1, 2, 3, 4, 5, 8, 16, 100, 256])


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
        (lambda: index.add(codes[:1] + 4, ["one.jpg"]), r"0\.\.3"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert len(index) == len(index.paths) == 150
