"""What every method promises, and the checks of input that they share."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from torch import nn

from combemb_lib import CombEmb, CombEmbPlus, load_index, load_model
from combemb_lib.methods import METHODS, CodeMethod

X, TRUTH = make_blobs(120, 24, centers=6, random_state=0)
Y = np.where((TRUTH < 5) & (np.arange(120) < 70), 10 * TRUTH, -1)
IMAGES = np.random.default_rng(0).integers(256, size=(120, 8, 8, 3), dtype=np.uint8)


def brief(method, **settings):
    model = method(**settings)
    return model.set_params(**{name: 4 for name in model.get_params(deep=False) if name.endswith("steps")})


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("inputs", [X, IMAGES], ids=["features", "images"])
def test_every_method_fits_clones_and_saves(tmp_path, name, inputs):
    model = brief(METHODS[name])
    with pytest.raises(NotFittedError):
        model.transform(inputs)
    settings = model.get_params()
    groups = model.fit(inputs, Y).discover(inputs, Y, n_classes=getattr(model, "n_classes_", 6))
    assert model.to_state()["undeclared"].keys() <= {"n_features_in_"}
    assert model.get_params() == settings and groups.shape == model.discovery_.confidence.shape == (120,)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.discovery_.predict(inputs), model.discovery_.predict(inputs))
    for twin in (loaded, clone(model).fit(inputs, Y)):
        np.testing.assert_allclose(twin.transform(inputs), model.transform(inputs), atol=1e-5)
    if isinstance(model, CodeMethod):
        assert loaded.encode(inputs).dtype == np.uint8 and loaded.build_index(inputs).codes.shape[1] <= 3


@pytest.mark.parametrize("method", [CombEmb, CombEmbPlus])
@pytest.mark.parametrize(
    ("inputs", "labels", "settings", "cause"),
    [
        (X[0], Y, {}, "shape"),
        (X[:0], Y[:0], {}, "0 sample"),
        ({"a": 1}, Y, {}, "dict"),
        (np.where(X > 9, np.nan, X), Y, {}, "NaN"),
        (X, Y[1:], {}, "120 rows"),
        (X, Y + 0.5, {}, "whole numbers"),
        (X, Y - 1, {}, "-2"),
        (X, np.full(120, -1), {}, "no labelled rows"),
        (X, Y.clip(max=0), {}, "one seen class"),
        (X, Y, {"bits": 0}, "bits"),
        (X, Y, {"learning_rate": "2e-4"}, "learning_rate"),
        (X, Y, {"amp": "false"}, "amp"),
        (X, Y, {"device": "gpu"}, "device"),
        (X, Y, {"augment": "crop"}, "augment"),
        (X, Y, {"backbone": "vgg"}, "cannot read"),
    ],
)
def test_bad_input_names_its_cause(method, inputs, labels, settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        brief(method, **settings).fit(inputs, labels)


@pytest.mark.parametrize("method", [CombEmb, CombEmbPlus])
@pytest.mark.parametrize(
    ("inputs", "labels"),
    [
        (X, TRUTH),
        (X[:2], [0, 1]),
        (X[:3, :1], [0, 1, -1]),
        (np.ones((9, 4)), [0, 1, -1] * 3),
        (X, np.eye(6)[TRUTH] * (Y >= 0)[:, None]),
    ],
    ids=["all labelled", "two rows", "one column", "all equal", "multi-label"],
)
def test_edge_cases_still_train(method, inputs, labels):
    model = brief(method).fit(inputs, labels)
    assert np.isfinite(model.transform(inputs)).all() and model.build_index(inputs).codes.shape == (len(inputs), 3)


@pytest.mark.parametrize("blank", [None, "", -1, np.nan])
def test_text_labels_train_the_same_model(blank):
    named = brief(CombEmb).fit(X, [f"{label:03}" if label >= 0 else blank for label in Y])
    assert named.classes_.tolist() == ["000", "010", "020", "030", "040"]
    np.testing.assert_array_equal(named.encode(X), brief(CombEmb).fit(X, Y).encode(X))


def test_fitting_again_harms_neither_the_model_nor_its_index():
    model = brief(CombEmb).fit(X, Y)
    index, codes = model.build_index(X), model.encode(X)
    before = index.scores(X)
    with pytest.raises(FloatingPointError):
        model.set_params(learning_rate=1e30).fit(X, Y)
    np.testing.assert_array_equal(model.encode(X), codes)
    model.set_params(learning_rate=0.1).fit(X[:, :5], Y)
    np.testing.assert_array_equal(index.scores(X), before)
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.encode(X)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_module_as_backbone_saves_without_pickle(tmp_path, frozen):
    index = brief(CombEmb, backbone=nn.Conv2d(3, 2, 3), frozen=frozen).fit(IMAGES, Y).build_index(IMAGES)
    index.save(tmp_path / "index")
    with pytest.raises(ValueError, match="backbone="):
        load_index(tmp_path / "index")
    loaded = load_index(tmp_path / "index", backbone=nn.Conv2d(3, 2, 3))
    np.testing.assert_array_equal(loaded.scores(IMAGES), index.scores(IMAGES))
