import numpy as np
import pytest
from sklearn.datasets import make_blobs

from combemb_lib import CombEmbPlus, open_set_split
from combemb_lib.methods import METHODS
from combemb_lib.plus import cluster_several_ways
from combemb_lib.studies import absent_scores, absent_split
from tests.combemb.test_combemb import novel_map
from tests.speed.bench import synthetic_features


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_plus_separates_classes_along_one_ray_at_any_scale(scale):
    X, labels = make_blobs(400, centers=[(-9, 0), (-3, 0), (3, 0), (9, 0), (0, 9)], cluster_std=0.5, random_state=0)
    assert novel_map(CombEmbPlus(steps=80), scale * X, labels, open_set_split(labels, [0, 3])) > 0.95


def test_plus_without_labels_ignores_them():
    X, labels = make_blobs(90, 8, centers=7, random_state=0)
    given_labels, none = (CombEmbPlus(steps=3, use_labels=False).fit(X, y).transform(X) for y in (labels, None))
    np.testing.assert_array_equal(given_labels, none)


def test_one_code_finds_novel_classes_absent_classes_and_the_nearest_image():
    X, labels = synthetic_features(2400, n_classes=40, separation=1.0)
    split = absent_split(labels)
    models = CombEmbPlus(bits=48), CombEmbPlus(bits=48, class_weight=30), METHODS["opq"](bits=48)
    ours, class_alone, opq = (absent_scores(model, X, labels, split) for model in models)
    assert ours["map"] > max(opq["map"] + 0.05, class_alone["map"] - 0.02)
    assert ours["absent_map"] > max(opq["absent_map"] - 0.03, class_alone["absent_map"] + 0.05)
    assert ours["nearest_found"] > class_alone["nearest_found"] + 0.1


def test_classes_with_a_few_labels_among_many_rows_survive_self_distillation():
    X, labels = synthetic_features(2400, n_classes=8, separation=0.8)
    y = np.where((labels < 4) & (np.arange(2400) < 24), labels, -1)
    model = CombEmbPlus().fit(X, y)
    clusters = model._describe(model._read(X))[1][:, : model.n_classes_].argmax(1)
    assert model._corrects and np.mean((clusters == labels)[labels < 4]) > 0.9


def test_a_code_does_not_depend_on_the_other_rows_of_the_call():
    X, labels = synthetic_features(600, n_classes=6)
    model = CombEmbPlus(steps=20).fit(X, np.where(labels < 4, labels, -1))
    np.testing.assert_array_equal([model.encode(row[None])[0] for row in X[:40]], model.encode(X)[:40])


def test_every_clustering_keeps_the_labels_and_their_counts_surround_the_estimate():
    X, labels = make_blobs(600, 20, centers=10, center_box=(-4, 4), random_state=0)
    rows, y = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), np.where(labels < 6, labels, -1)
    y[::2] = -1
    clusters = cluster_several_ways(rows, y)
    assert (clusters.max(1) + 1).tolist() == [10, 13, 10, 9]
    assert (clusters[:, y >= 0] == y[y >= 0]).all()
