import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from combemb_lib import storage
from combemb_lib.discovery import cluster_accuracy, discover, estimate_class_count, semi_supervised_kmeans


def blobs(sizes, n_seen, width=32, spread=0.4, seed=0):
    """Rows, training labels (every second row of a seen class) and true classes."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    rows = rng.normal(size=(len(sizes), width))[truth] + spread * rng.normal(size=(len(truth), width))
    return rows, np.where((truth < n_seen) & (np.arange(len(truth)) % 2 == 0), truth, -1), truth


@pytest.mark.parametrize("seed", range(5))
def test_no_start_loses_a_class(seed):
    rows, y, truth = blobs([30] * 40, 20, width=128, spread=1.2)
    assert cluster_accuracy(truth, semi_supervised_kmeans(rows, y, 40, seed).groups, range(20)).all > 0.99


def test_the_result_is_a_fixed_point_with_labelled_rows_pinned():
    rows, y, _ = blobs([40] * 5, 3, spread=1.5)
    y[0] = 2  # a wrong label stays too
    groups, centres = semi_supervised_kmeans(rows, y, 5)
    assert (groups[y >= 0] == y[y >= 0]).all()
    assert (np.linalg.norm(rows[:, None] - centres, axis=2).argmin(1) == groups)[y < 0].all()
    np.testing.assert_allclose(centres, [rows[groups == each].mean(0) for each in range(5)], atol=1e-5)


@pytest.mark.parametrize(
    ("sizes", "n_seen"),
    [
        ([60] * 12, 9),
        ([200, 20, 100, 40, 200, 20, 60], 4),
        ([50] * 8, 8),
        ([50] * 8, 7),
        ([25] * 60, 3),
        ([40] * 6, 0),
    ],
    ids=["small", "unequal", "none novel", "one novel", "mostly novel", "no labels"],
)
def test_the_count_is_found(sizes, n_seen):
    rows, y, _ = blobs(sizes, n_seen)
    assert estimate_class_count(rows, y) == pytest.approx(len(sizes), rel=0.05)


def test_a_second_look_of_a_seen_class_is_not_a_new_class():
    rows, _, look = blobs([80] * 6, 0)
    truth = np.array([0, 0, 1, 1, 2, 3])[look]
    assert estimate_class_count(rows, np.where((truth < 3) & (np.arange(480) % 2 == 0), truth, -1)) == 4


def test_a_novel_class_close_to_a_seen_one_is_counted():
    rows, y, truth = blobs([200] * 5, 3)
    rows[truth == 3] += 0.7 * (rows[truth == 0].mean(0) - rows[truth == 3].mean(0))
    assert estimate_class_count(rows, y) == 5


def test_on_digits_refining_helps_and_confidence_finds_the_errors():
    rows, truth = load_digits(return_X_y=True)
    y = np.where((truth < 7) & (np.arange(len(truth)) % 3 == 0), truth, -1)
    found, plain = discover(rows, y, 10), discover(rows, y, 10, refine=False)
    refined, raw = (cluster_accuracy(truth[y < 0], each.groups[y < 0], range(7)).all for each in (found, plain))
    assert refined > raw + 0.03
    scored = (y < 0) & (truth < 7)
    right, sure = (found.groups == truth)[scored], found.confidence[scored]
    assert sure[right].mean() > sure[~right].mean() + 0.15
    assert 9 <= estimate_class_count(rows, y) <= 12


@pytest.mark.parametrize("width", [32, 1100])
def test_saved_clusters_assign_later_rows(tmp_path, width):
    rows, y, truth = blobs([40] * 5, 3, width)
    found = discover(rows[::3], y[::3])
    storage.save(tmp_path / "clusters", "clusters", found)
    later = storage.load(tmp_path / "clusters", "clusters").assign(rows)
    assert cluster_accuracy(truth, later, range(3)).all == 1
    assert (later[::3] == found.groups).all() and (found.is_novel == (truth[::3] >= 3)).all()
    assert found.is_novel_cluster.tolist() == [False] * 3 + [True] * 2 and not found.count_was_given
    with pytest.raises(ValueError, match=f"rows of {width} numbers"):
        found.assign(rows[:, :5])


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 3), st.integers(0, 12), st.integers(1, 4), st.integers(1, 5), st.booleans(), st.integers(0, 99))
def test_tiny_and_duplicated_data_gives_valid_clusters(n_seen, n_unlabelled, width, n_values, give_count, seed):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(n_seen), np.full(max(n_unlabelled, 1 - n_seen), -1)].astype(int)
    count = int(rng.integers(max(n_seen, 1), len(y) + 1)) if give_count else None
    found = discover(rng.integers(n_values, size=(len(y), width)), y, count, seed)
    assert (
        found.groups[:n_seen] == y[:n_seen]
    ).all() and 0 <= found.groups.min() <= found.groups.max() < found.n_classes
    assert count in (None, found.n_classes) and np.isfinite(found.centres).all()
    assert ((found.confidence > 0) & (found.confidence <= 1)).all()


@pytest.mark.parametrize(
    ("y", "count", "cause"),
    [
        ([0, 1, -1, -1], 1, "from 2 to 4"),
        ([0, 1, -1, -1], 5, "from 2 to 4"),
        ([0, 1, -1, -1], 2.5, "whole number"),
        ([0, 2, -1, -1], 3, "No row has label 1"),
        ([0, 1, -1], 3, "4 integers"),
    ],
)
def test_bad_input_is_named(y, count, cause):
    with pytest.raises(ValueError, match=cause):
        discover(np.eye(4), y, count)
