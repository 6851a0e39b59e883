import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize

from combemb_lib import CombEmb, CombEmbPlus, load_dataset, open_set_split
from combemb_lib.discovery.metric import learn_metric
from combemb_lib.discovery.neighbours import distinct_rows, smooth
from combemb_lib.retrieval import mean_average_precision


def novel_map(model, X, labels, split):
    model.fit(X[split.train], split.training_labels(labels))
    scores = model.build_index(X[split.unlabelled]).scores(X[split.query])
    return mean_average_precision(scores, labels[split.query], labels[split.unlabelled])


@pytest.mark.parametrize("model", [CombEmb(steps=300, batch_size=128), CombEmbPlus(steps=200)])
def test_novel_digits_are_found_better_than_by_pixels(model):
    data = load_dataset("digits")
    split = open_set_split(data.labels, [1, 4, 7])
    pixels = normalize(data.inputs.reshape(len(data.labels), -1))
    scores = pixels[split.query] @ pixels[split.unlabelled].T
    by_pixels = mean_average_precision(scores, data.labels[split.query], data.labels[split.unlabelled])
    assert novel_map(model, data.inputs, data.labels, split) > by_pixels + 0.05


@pytest.mark.parametrize(
    ("shape", "bits", "n_rows", "steps"),
    [((8, 8, 1), 12, 1500, 600), ((8, 8, 1), 24, 60_000, 1800), ((64,), 12, 60_000, 1800), ((64,), 24, 60_000, 600)],
)
def test_a_backbone_or_a_short_code_trains_longer_if_rows_are_many(shape, bits, n_rows, steps):
    X = np.random.default_rng(0).integers(256, size=(n_rows, *shape), dtype=np.uint8)

    def stop(progress):
        raise InterruptedError(progress.steps)

    with pytest.raises(InterruptedError, match=f"^{steps}$"):
        CombEmb(bits=bits, meta_classes="random").fit(X, np.arange(n_rows) % 7 - 1, callback=stop)


@pytest.mark.parametrize(
    ("method", "setting"),
    [
        (CombEmb, {"positives_from": "original"}),
        (CombEmb, {"anchors_from": "combinatorial"}),
        (CombEmb, {"meta_classes": "random"}),
        (CombEmb, {"similarity_scale": None}),
        (CombEmbPlus, {"use_metric": False}),
        (CombEmbPlus, {"n_neighbours": 0}),
        (CombEmbPlus, {"n_clusterings": 0}),
    ],
)
def test_each_ablation_changes_the_training(method, setting):
    X, labels = make_blobs(90, 8, centers=7, random_state=0)
    y = np.where(np.arange(90) < 50, labels, -1)
    assert method(steps=3, **setting).fit(X, y).history_ != method(steps=3).fit(X, y).history_


def test_the_metric_learned_on_seen_classes_helps_novel_ones():
    X, labels = make_blobs(600, 10, centers=12, random_state=0)
    X = np.hstack([X, 30 * np.random.default_rng(0).normal(size=(600, 2))]).astype(np.float32)  # loud and meaningless
    novel = labels >= 8
    before, after = normalize(X[novel]), learn_metric(X, np.where(novel, -1, labels))(X[novel])
    scores = [mean_average_precision(rows @ rows.T, labels[novel], labels[novel]) for rows in (before, after)]
    assert scores[0] + 0.3 < scores[1]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-1, 1)), min_size=1))
def test_one_copy_of_each_row_and_label_stays(pairs):
    values, labels = np.array(pairs).T
    kept = [pairs[row] for row in distinct_rows(values[:, None], labels)]
    labelled = {pair for pair in pairs if pair[1] >= 0}
    assert sorted(kept) == sorted(labelled | {pair for pair in pairs if pair[0] not in dict(labelled)})


def test_copies_of_a_row_do_not_crowd_out_its_neighbours():
    rows = normalize(make_blobs(200, 6, random_state=0)[0]).astype(np.float32)
    once, nine_times = smooth(rows, np.full(200, -1), 5), smooth(np.tile(rows, (9, 1)), np.full(1800, -1), 5)
    np.testing.assert_allclose(nine_times[:200], once, atol=1e-5)
    assert np.abs(once - rows).max() > 0.05
