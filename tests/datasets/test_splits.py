import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.datasets import Dataset, open_set_split
from combemb_lib.datasets.splits import discovery_split, hide_seen_classes, reported_novel_classes

class_sizes = st.lists(st.integers(2, 12), min_size=3, max_size=9)


def labels_of(sizes, seed, unlabelled=0):
    return np.random.default_rng(seed).permutation(np.repeat(np.arange(-1, len(sizes)), [unlabelled, *sizes]))


@given(class_sizes, st.integers(0, 99), st.integers(0, 5))
def test_each_class_is_halved_and_every_row_is_used_once(sizes, seed, unlabelled):
    labels = labels_of(sizes, seed, unlabelled)
    split = open_set_split(labels, novel=[1], seed=seed)
    assert sorted([*split.labelled, *split.unlabelled, *split.query]) == list(range(len(labels)))
    assert labels[split.query].tolist() == [1] * (sizes[1] // 2)
    expected = [0 if label == 1 else (size + 1) // 2 for label, size in enumerate(sizes)]
    assert np.bincount(labels[split.labelled]).tolist() == expected
    visible = split.training_labels(labels)
    assert visible.tolist() == [*labels[split.labelled], *[-1] * len(split.unlabelled)]
    assert (labels == labels_of(sizes, seed, unlabelled)).all()


def test_the_seed_decides_the_split():
    labels = np.arange(400) % 8
    first, again, other = (open_set_split(labels, seed=seed) for seed in (0, 0, 1))
    assert len(first.novel) == 2
    assert first.labelled.tolist() == again.labelled.tolist() != other.labelled.tolist()


@given(st.integers(0, 99))
def test_an_image_with_any_novel_concept_is_never_labelled(seed):
    flags = (np.random.default_rng(seed).random((300, 6)) < 0.25).astype(int)
    split, has_novel = open_set_split(flags, novel=[0, 4], seed=seed), flags[:, [0, 4]].any(1)
    assert not has_novel[split.labelled].any() and flags[split.labelled].any(1).all()
    assert has_novel[split.query].all() and abs(len(split.query) - has_novel.sum() / 2) <= 3
    assert not split.training_labels(flags)[len(split.labelled) :].any()


@given(class_sizes, st.integers(0, 99))
def test_hiding_classes_uses_labelled_rows_only_and_leaves_two_seen(sizes, seed):
    y = labels_of(sizes, seed, unlabelled=9)
    split = hide_seen_classes(y, seed, share=0.9)
    assert sorted([*split.train, *split.query]) == np.flatnonzero(y >= 0).tolist()
    assert len(split.seen) >= 2 and set(y[split.query]) == set(split.novel)
    assert not np.isin(split.training_labels(y), split.novel).any()


def test_reported_novel_classes():
    assert reported_novel_classes(10, 0) == [1, 4, 5]
    assert reported_novel_classes(100, 2) == [each for each in range(100) if each % 4 == 2]
    assert [len(set(reported_novel_classes(21, which))) for which in range(3)] == [6, 6, 6]


@pytest.mark.parametrize(
    ("name", "classes", "protocol", "seen", "first_seen"),
    [
        ("cifar10", 10, "gcd", 5, [0, 1, 2]),
        ("cifar100-features", 100, "gcd", 80, [0, 1, 2]),
        ("cifar100", 100, "orca", 50, [0, 1, 2]),
        ("cub", 200, "gcd", 100, [0, 5, 7]),
        ("tiny-imagenet", 200, "gcd", 100, [0, 1, 2]),
    ],
)
def test_discovery_splits_use_the_official_training_part(name, classes, protocol, seen, first_seen):
    labels, is_train = np.arange(classes * 24) % classes, np.arange(classes * 24) < classes * 20
    split = discovery_split(Dataset(np.zeros((len(labels), 1)), labels, [], name, is_train), protocol)
    assert (len(split.seen), split.seen[:3].tolist()) == (seen, first_seen)
    assert sorted(split.train) == np.flatnonzero(is_train).tolist()
    assert np.isin(labels[split.labelled], split.seen).all()
    assert len(split.labelled) == pytest.approx(seen * 10, rel=0 if protocol == "gcd" else 0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: open_set_split([0, 1, 2], novel=[7]), "novel class 7"),
        (lambda: open_set_split([0, 1, 2], novel=["cat"]), "novel class cat"),
        (lambda: open_set_split([0, 1], novel=[0, 1]), "All 2 classes"),
        (lambda: open_set_split([0.5, 1.0]), "integer class ids"),
        (lambda: hide_seen_classes([0, 0, 1, 1, -1]), "three labelled classes"),
        (lambda: reported_novel_classes(10, 3), "0, 1 and 2"),
    ],
)
def test_impossible_splits_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
