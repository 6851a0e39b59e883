import errno
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib import load_index, load_model, storage

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
trees = st.recursive(leaves, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner))


@given(trees)
def test_plain_values_come_back(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value"
    storage.save(path, "test", value)
    assert storage.load(path, "test") == value


@pytest.mark.parametrize("array", [np.eye(3)[::-1].T, np.array(2), np.zeros((0, 3), bool), np.array(["é", "007"])])
def test_arrays_come_back(tmp_path, array):
    storage.save(tmp_path / "file", "test", [array])
    np.testing.assert_array_equal(storage.load(tmp_path / "file", "test")[0], array, strict=True)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-200] + b"?" + b[-199:], lambda b: b"text" * 9]
)
def test_damage_is_noticed(tmp_path, damage):
    path = tmp_path / "model"
    storage.save(path, "model", np.arange(100))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(storage.DamagedFileError, match="damaged"):
        load_model(path)


def test_a_newer_format_or_another_kind_is_named(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="holds a saved index"):
        load_model(FIXTURES / "combemb+.index")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        storage.save(tmp_path / "new", "model", 1)
    with pytest.raises(ValueError, match="format version 99"):
        load_model(tmp_path / "new")


def test_a_full_disk_keeps_the_old_file(tmp_path):
    storage.save(tmp_path / "file", "test", "old")
    with pytest.raises(OSError, match="Free some space"), storage.atomic_path(tmp_path / "file") as scratch:
        scratch.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert storage.load(tmp_path / "file", "test") == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_fingerprints_follow_content():
    assert storage.fingerprint({"a": 1, "b": np.ones(2)}) == storage.fingerprint({"b": np.ones(2), "a": 1})
    arrays = np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), np.eye(2)
    assert len(set(map(storage.fingerprint, arrays))) == 4


@pytest.mark.parametrize("name", ["combemb", "combemb+", "pq"])
def test_models_of_format_1_still_open(name):
    expected = np.load(FIXTURES / "expected.npz")
    model = load_model(FIXTURES / f"{name}.model")
    np.testing.assert_allclose(model.score_tables(expected["X"]), expected[f"{name}-tables"], atol=1e-4)
    np.testing.assert_array_equal(model.discovery_.predict(expected["X"]), expected[f"{name}-groups"])


def test_an_index_of_format_1_still_opens():
    expected, index = np.load(FIXTURES / "expected.npz"), load_index(FIXTURES / "combemb+.index")
    np.testing.assert_allclose(index.search(expected["X"], k=5)[0], expected["scores"], atol=1e-4)
    assert index.paths[3] == "3.png"
