import errno
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from combemb_lib import load_index, load_model, storage
from combemb_lib.methods import METHODS, CombinatorialMethod

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
RELEASED = [path.stem.removesuffix("-images") for path in sorted(FIXTURES.glob("*-images.*"))]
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


def assert_answers_as_it_did(model, name, kind):
    expected = np.load(FIXTURES / "expected-by-method.npz")
    np.testing.assert_allclose(model.transform(expected[kind])[:3], expected[f"{name}-embedding"], atol=1e-4)


@pytest.mark.parametrize("name", RELEASED)
@pytest.mark.parametrize("kind", ["features", "images"])
def test_every_method_of_format_1_answers_as_it_did_and_again_after_saving(tmp_path, name, kind):
    expected, (path,) = np.load(FIXTURES / "expected-by-method.npz"), FIXTURES.glob(f"{name}-{kind}.*")
    for _ in range(2):
        stored = (load_index if path.suffix == ".index" else load_model)(path)
        model = getattr(stored, "encoder", stored)
        assert_answers_as_it_did(model, path.stem, kind)
        np.testing.assert_array_equal(model.discovery_.predict(expected[kind]), expected[f"{path.stem}-groups"])
        if model is not stored:
            scores, ids = stored.search(expected[kind], 5)
            np.testing.assert_allclose(scores, expected[f"{path.stem}-scores"], rtol=1e-4, atol=1e-4)
            np.testing.assert_array_equal(ids, expected[f"{path.stem}-ids"])
        stored.save(path := tmp_path / path.name)


def test_a_users_method_and_module_of_format_1_still_open():
    class Own(CombinatorialMethod):
        scale: float = 6.0

    model = load_model(FIXTURES / "own-features.model")
    assert (type(model), model.scale, model.spread_.shape) == (Own, 3.0, (6,))
    assert_answers_as_it_did(model, "own-features", "features")
    for name in "module-frozen", "module-trained":
        module = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh())
        assert_answers_as_it_did(load_model(FIXTURES / f"{name}.model", module), name, "images")
    assert load_model(FIXTURES / "kmeans-photographs.model").backbone_ == "vit_small_patch14_dinov2.lvd142m"


def test_a_missing_or_unknown_field_is_an_error(tmp_path, monkeypatch):
    model = load_model(FIXTURES / "pq.model")
    state = model.to_state()
    state["n_bits"] = state.pop("bits")
    monkeypatch.setattr(model, "to_state", lambda: state)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="lacks 'bits' and has an unknown 'n_bits'"):
        load_model(tmp_path / "model")


def test_a_class_of_the_same_name_takes_over_no_file(tmp_path):
    class CombEmb(METHODS["combemb"]):
        pass

    load_model(FIXTURES / "combemb.model").save(tmp_path / "model")
    assert {type(load_model(path)) for path in (FIXTURES / "combemb.model", tmp_path / "model")} == {METHODS["combemb"]}
    with pytest.raises(ValueError, match="belongs to the kit"):
        type("Mine", (CombEmb,), {}, name="combemb")


def test_an_index_of_format_1_still_opens():
    expected, index = np.load(FIXTURES / "expected.npz"), load_index(FIXTURES / "combemb+.index")
    np.testing.assert_allclose(index.search(expected["X"], k=5)[0], expected["scores"], atol=1e-4)
    assert index.paths[3] == "3.png"


def test_plus_of_format_1_adds_codes_of_its_own_kind_and_fits_afresh():
    X, index = np.load(FIXTURES / "expected.npz")["X"], load_index(FIXTURES / "combemb+.index")
    index.add(X, [f"later{row}.png" for row in range(len(X))])
    np.testing.assert_array_equal(index.digits[-len(X) :], index.encoder.score_tables(X).argmax(2))
    assert index.encoder.n_levels_ == 4
    assert index.encoder.fit(X, np.arange(len(X)) % 3 - 1).n_levels_ > 4
