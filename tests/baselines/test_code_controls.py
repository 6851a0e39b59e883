"""The methods with codes that CombEmb is compared with."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize

from combemb_lib import load_index
from combemb_lib.methods import ITQ, METHODS, OPQ, PQ, ClusterId
from combemb_lib.retrieval import evaluate_codes

SHORT = {"gpq": {"steps": 3}, "kmeans-labels": {"steps": 3, "warm_up_steps": 2}}
CONTROLS = ["pq", "opq", "itq", "cluster-id"]
X, TRUTH = make_blobs(300, n_features=32, centers=6, cluster_std=3, random_state=0)
Y = np.where((TRUTH < 3) & (np.arange(300) % 2 == 0), TRUTH, -1)


def quantisation_error(model, rows):
    return -model.score_tables(rows).max(axis=2).sum(axis=1).mean()


@pytest.mark.parametrize("name", CONTROLS)
def test_retrieves_novel_classes(name):
    model, novel = METHODS[name]().fit(X, Y), TRUTH >= 3
    assert evaluate_codes(model.score_tables(X[novel]), model.encode(X), TRUTH[novel], TRUTH).map > 0.95


@pytest.mark.parametrize("name", CONTROLS)
@given(n_rows=st.integers(2, 20), width=st.integers(1, 9), bits=st.integers(1, 48), distinct=st.integers(1, 20))
def test_tiny_and_repeated_data_stay_within_the_bits(name, n_rows, width, bits, distinct):
    rows = X[np.arange(n_rows) % distinct, :width]
    model = METHODS[name](bits=bits).fit(rows, Y[:n_rows])
    index = model.build_index(rows)
    assert model.n_levels_ ** index.digits.shape[1] <= 2**bits
    scores = index.scores(rows)
    assert scores.diagonal() == pytest.approx(scores.max(axis=1), abs=1e-5)


@pytest.mark.parametrize("name", [*CONTROLS, *SHORT])
def test_an_index_of_files_is_saved_with_its_model_and_queried_with_a_file(name, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(24, 8, 8, 3), dtype=np.uint8)
    paths = [str(tmp_path / f"{row}.png") for row in range(24)]
    for picture, path in zip(pixels, paths, strict=True):
        Image.fromarray(picture).save(path)
    model = METHODS[name](**SHORT.get(name, {})).fit(pixels, np.arange(24) % 4 - 1)
    index = model.build_index(paths[:-1])
    index.add(paths[-1])
    expected = model.build_index(pixels).search(pixels[5:6], k=3)
    model.set_params(random_state=1).fit(255 - pixels, np.arange(24) % 4 - 1)  # must not disturb the index
    index.save(tmp_path / "index")
    loaded = load_index(tmp_path / "index")
    np.testing.assert_allclose(loaded.search(paths[5], k=3), expected, atol=1e-5)
    assert loaded.paths.tolist() == paths


@pytest.mark.parametrize("name", [*CONTROLS, "gpq"])
def test_multi_label_rows_are_accepted(name):
    flags = np.stack([Y == 0, Y == 1, Y >= 1], axis=1)
    assert len(np.unique(METHODS[name](**SHORT.get(name, {})).fit(X, flags).encode(X), axis=0)) > 1


def test_pq_quantises_as_well_as_faiss():
    faiss = pytest.importorskip("faiss")
    rows, theirs = normalize(X).astype(np.float32), faiss.ProductQuantizer(32, 4, 4)
    theirs.train(rows)
    their_error = np.square(rows - theirs.decode(theirs.compute_codes(rows))).sum(axis=1).mean()
    assert quantisation_error(PQ(bits=16).fit(X), X) == pytest.approx(their_error, rel=0.1)


def test_opq_beats_pq_when_one_piece_holds_all_the_variance():
    rows = np.random.default_rng(0).normal(size=(500, 16)) * np.repeat([1, 0.01], 8)
    assert quantisation_error(OPQ(bits=8).fit(rows), rows) < 0.7 * quantisation_error(PQ(bits=8).fit(rows), rows)


def test_itq_turns_the_rows_towards_the_corners_and_keeps_distances():
    start, end = (ITQ(bits=8, iterations=count).fit(X) for count in (0, 50))
    assert np.abs(end.transform(X)).mean() > 1.05 * np.abs(start.transform(X)).mean()
    np.testing.assert_allclose(end.projection_.T @ end.projection_, np.eye(8), atol=1e-5)


def test_cluster_id_gives_seen_classes_their_own_digit():
    digits = ClusterId(n_classes=6).fit(X, Y).encode(X)
    assert digits.shape == (300, 1)
    assert np.array_equal(digits[TRUTH < 3, 0], TRUTH[TRUTH < 3])
    assert set(digits[TRUTH >= 3, 0]) == {3, 4, 5}
