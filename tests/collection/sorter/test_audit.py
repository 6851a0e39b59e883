import numpy as np

from combemb_lib.collection import Sorter
from tests.collection.sorter.helpers import blobs


def test_planted_labels_are_the_only_suspects():
    features, truth = blobs([12] * 5)
    y = truth.copy()
    y[[3, 40]] = 4, 1
    rows, names, chances = Sorter(features, y).suspects()
    assert dict(zip(rows, names, strict=True)) == {3: 0, 40: 3} and chances.min() > 0.5
    assert not len(Sorter(features, truth).suspects().rows)


def test_one_class_under_two_names_is_confused():
    features, truth = blobs([40, 20, 20])
    y = np.where((truth == 0) & (np.arange(80) % 2 == 0), 9, truth)
    assert {(name, other) for name, other, _ in Sorter(features, y).confusions()} == {(0, 9), (9, 0)}


def test_strays_and_duplicates_are_found_until_discarded():
    features, _ = blobs([30, 30, 30, 1])
    features[[5, 6]], features[70] = features[4], features[61] + 0.01
    sorter = Sorter(features)
    assert sorter.strays(1).tolist() == [90] and [rows.tolist() for rows in sorter.duplicates()] == [
        [4, 5, 6],
        [61, 70],
    ]
    sorter.discard([90, 5, 70])
    assert 90 not in sorter.strays() and [rows.tolist() for rows in sorter.duplicates()] == [[4, 6]]
