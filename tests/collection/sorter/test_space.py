import numpy as np

from combemb_lib.collection import Sorter
from combemb_lib.collection.sorter import beliefs, space
from tests.collection.sorter.helpers import answer_page, blobs, first_of


def test_the_inverted_file_finds_nearly_all_neighbours_and_every_copy(monkeypatch):
    features = blobs([60] * 20, spread=1)[0].astype(np.float32)
    features[1::50] = features[::50]
    exact = space.Space.fit(features)
    monkeypatch.setattr(space, "EXACT_ROWS", 500)
    monkeypatch.setattr(space, "CELL_ROWS", 40)
    found = space.Space.fit(features).neighbours
    assert (found[:, :, None] == exact.neighbours[:, None]).any(1).mean() > 0.95
    assert np.array_equal(found[::50, 0], np.arange(1, 1200, 50)) and (found != np.arange(1200)[:, None]).all()


def test_a_collection_larger_than_the_pool_is_sorted_too(monkeypatch):
    monkeypatch.setattr(beliefs, "POOL_ROWS", 100)
    features, truth = blobs([200, 150, 100, 50])
    sorter = Sorter(features, first_of(truth, [0, 1]))
    assert abs(sorter.expected_wrong - 150) < 25
    for _ in range(2):
        answer_page(sorter, truth)
    assert np.array_equal(sorter.suggestions, truth)
