"""Collections as people bring them: clutter, uneven classes, few labels, and images that belong nowhere."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from combemb_lib import load_model
from combemb_lib.baselines.discovery.kmeans import SemiSupervisedKMeans
from combemb_lib.datasets import load_dataset
from combemb_lib.discovery import collection_scores, discover, kmeans, linkage


def collection(sizes, n_named, labels_each=5, seed=0, width=64, spread=0.6):
    """Rows, y and true classes. Like real features, each class varies most along a few directions of its own."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    centres, looks = rng.normal(size=(len(sizes), width)), rng.normal(size=(len(sizes), 4, width)) * 0.2
    rows = centres[truth] + np.einsum("nk,nkd->nd", rng.normal(size=(len(truth), 4)), looks[truth])
    rows += spread * rng.normal(size=rows.shape)
    return rows, first_labelled(truth, n_named, labels_each), truth


def first_labelled(truth, n_named, labels_each):
    y = np.full(len(truth), -1)
    for label in range(n_named):
        y[np.flatnonzero(truth == label)[:labels_each]] = label
    return y


def is_proposed(found, truth, label):
    """Whether most of the class is in one new cluster, and most of that cluster is the class."""
    cluster = np.bincount(found.groups[truth == label]).argmax()
    shared = ((found.groups == cluster) & (truth == label)).sum()
    return cluster >= found.n_seen and 2 * shared > max((truth == label).sum(), (found.groups == cluster).sum())


@pytest.fixture(scope="module")
def groceries():
    data = load_dataset("groceries")
    order = np.random.default_rng(0).permutation(len(data))
    return data.inputs[order], data.labels[order], list(data.class_names)


def renumbered(groceries, names):
    """The photographs of these products, numbered in this order."""
    rows, labels, all_names = groceries
    ids = np.array([all_names.index(name) for name in names])
    kept = np.isin(labels, ids)
    return rows[kept], (labels[kept, None] == ids).argmax(1)


@pytest.mark.parametrize("seed", range(2))
def test_clutter_does_not_hide_the_novel_classes(seed):
    rows, y, truth = collection([15] * 16 + [1] * 500, 13, seed=seed)
    rows[:240] = 0.6 * rows[:240] + np.random.default_rng(seed).normal(size=64)  # species of one family
    found = discover(rows, y)
    assert all(is_proposed(found, truth, label) for label in (13, 14, 15))


@pytest.mark.parametrize("count", [10, None])
@pytest.mark.parametrize("labels_each", [5, 15])
def test_small_classes_survive_beside_one_thirty_times_their_size(count, labels_each):
    rows, y, truth = collection([30] * 9 + [900], 6, labels_each)
    found = discover(rows, y, count)
    assert all(is_proposed(found, truth, label) for label in (6, 7, 8, 9))


@pytest.mark.parametrize("seed", range(6))
def test_a_class_of_five_is_found_among_classes_of_eighty(seed):
    rows, y, truth = collection([80] * 9 + [5], 7, 40, seed)
    assert is_proposed(discover(rows, y), truth, 9)


@pytest.mark.parametrize("labels_each", [5, 100])
def test_two_large_look_alikes_are_two(labels_each):
    rows, y, truth = collection([200] * 10, 7, labels_each)
    rows[truth == 9] += 0.4 * (rows[truth == 8].mean(0) - rows[truth == 9].mean(0))
    found = discover(rows, y)
    assert found.n_classes == 10 and is_proposed(found, truth, 8) and is_proposed(found, truth, 9)


@pytest.mark.parametrize("labels_each", [5, 25])
def test_with_nothing_novel_no_proposal_is_confident(groceries, labels_each):
    rows, truth, _ = groceries
    found = discover(rows, first_labelled(truth, 16, labels_each))
    proposed = found.groups >= 16
    assert proposed.mean() < 0.03 and (found.confidence[proposed] < 0.9).all()


def test_with_two_named_classes_the_count_depends_on_neither_seed_nor_order():
    rows, y, _ = collection(np.geomspace(60, 8, 40).astype(int), 2, spread=1.0)
    orders = [np.random.default_rng(seed).permutation(len(y)) for seed in range(3)]
    counts = [discover(rows[order], y[order], seed=seed).n_classes for seed, order in enumerate(orders)]
    assert 36 <= min(counts) <= max(counts) <= 44


def test_a_long_tail_of_groceries_is_sorted_from_three_named_products(groceries):
    rows, truth, _ = groceries
    sizes = np.random.default_rng(0).permutation(np.geomspace(50, 8, 16).astype(int))
    kept = np.concatenate([np.flatnonzero(truth == label)[:size] for label, size in enumerate(sizes)])
    y = first_labelled(truth[kept], 3, 5)
    found = discover(rows[kept], y)
    scores = collection_scores(truth[kept][y < 0], found.groups[y < 0], found.confidence[y < 0], range(3))
    assert scores["accuracy"] > 0.75 and 0.75 <= scores["count_ratio"] <= 1.4 and scores["right_when_sure"] > 0.88


KNOWN = ["avocado", "banana", "juice", "lemon", "milk", "red apple", "tomato", "yoghurt"]
NEW = ["carrot", "cucumber", "kiwi", "pineapple", "watermelon", "red pepper", "orange", "yellow apple"]


def test_single_photographs_of_new_products_are_strays(groceries):
    rows, truth = renumbered(groceries, KNOWN + NEW)
    kept = np.r_[np.flatnonzero(truth < 8), [np.argmax(truth == label) for label in range(8, 16)]]
    found = discover(rows[kept], first_labelled(truth[kept], 8, 10))
    assert found.is_novel[-8:].sum() >= 5 and found.is_novel[:-8].mean() < 0.04
    assert (found.confidence[-8:][~found.is_novel[-8:]] < 0.96).all() and found.groups.max() < found.n_classes


@pytest.mark.parametrize("refine", [True, False])
def test_later_images_get_their_name_or_none_also_after_saving(groceries, tmp_path, refine):
    rows, truth = renumbered(groceries, KNOWN + NEW)
    is_early = (truth < 8) & (np.arange(len(truth)) % 3 > 0)
    y = [KNOWN[label] if label >= 0 else None for label in first_labelled(truth[is_early], 8, 10)]
    model = SemiSupervisedKMeans(refine=refine).fit(rows[is_early], y)
    model.discover(rows[is_early], y)
    model.save(tmp_path / "model")
    later, truth, found = rows[~is_early], truth[~is_early], load_model(tmp_path / "model").discovery_
    names, confidence = found.classify(later)
    assert np.mean(names[truth < 8] == np.array(KNOWN)[truth[truth < 8]]) > 0.85
    assert np.mean([name is None for name in names[truth >= 8]]) > 0.55
    assert ((confidence >= 0) & (confidence <= 1)).all() and roc_auc_score(truth >= 8, found.novelty(later)) > 0.9
    assert found.classify(later[5:6])[0][0] == names[5] == model.discovery_.classify(later)[0][5]
    np.testing.assert_array_equal(found.is_stray, model.discovery_.is_stray)


def test_without_labels_every_later_row_is_none_of_these():
    rows, y, _ = collection([30] * 4, 0)
    found = discover(rows, y)
    classes, confidence = found.classify(rows[:3])
    assert found.n_classes == 4 and classes.tolist() == [-1] * 3 and (confidence == 1).all()
    assert np.isfinite(found.novelty(rows[:3])).all()


def test_a_seen_cluster_that_holds_a_look_alike_is_not_trusted():
    rows, y, truth = collection([10] + [40] * 7 + [60], 4, spread=0.5)
    rows[truth == 8] += 0.6 * (rows[truth == 0].mean(0) - rows[truth == 8].mean(0))
    found = discover(rows, y, 8)  # one cluster too few
    assert (found.groups[truth == 8] == 0).all() and found.confidence[truth == 8].max() < 0.9
    assert np.median(found.confidence[(truth == 1) & (y < 0)]) > 0.9


def test_work_grows_no_faster_than_rows_times_classes(monkeypatch):
    """Counts the entries of the tables of distances, which is where the time goes."""
    entries, distances, nearest = [], kmeans.squared_distances, linkage._find_nearest

    def counted_distances(rows, centres):
        entries[-1] += len(rows) * len(centres)
        return distances(rows, centres)

    def counted_nearest(means, n_seen, stale, *results):
        entries[-1] += len(means) * len(stale)
        return nearest(means, n_seen, stale, *results)

    monkeypatch.setattr(kmeans, "squared_distances", counted_distances)
    monkeypatch.setattr(linkage, "_find_nearest", counted_nearest)
    for count in 30, 300:
        entries.append(0)
        assert discover(*collection([3000 // count] * count, 5)[:2]).n_classes == pytest.approx(count, rel=0.1)
    assert entries[1] < 10 * entries[0]
