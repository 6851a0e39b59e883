import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.utils import shuffle

from combemb_lib import storage
from combemb_lib.collection import Sorter
from tests.collection.sorter.helpers import answer_page, blobs, first_of

NAMES = st.sampled_from([0, 3, 10**12])


def classes_of(groups, truth):
    return [set(truth[group].tolist()) for group in groups]


@st.composite
def sessions(draw):
    """A tiny collection, perhaps of copies, and any decisions about it."""
    count = draw(st.integers(1, 14))
    values = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(count, draw(st.integers(1, 5))))
    rows = st.lists(st.integers(0, count - 1), max_size=6)
    steps = st.tuples(st.sampled_from(["answer", "answer", "discard", "reject", "skip"]), NAMES, rows, rows)
    return values[np.arange(count) % draw(st.integers(1, count))], draw(st.lists(steps, max_size=6))


def replay(features, steps):
    sorter = Sorter(features)
    for verb, name, rows, others in steps:
        sorter.next_page()
        if verb == "answer":
            sorter.answer(name, yes=rows, no=sorted(set(others) - set(rows)))
        else:
            getattr(sorter, verb)(rows)
    return sorter


@settings(max_examples=60)
@given(sessions())
def test_any_decisions_are_respected(session):
    sorter = replay(*session)
    is_kept = ~np.isin(np.arange(len(sorter.y)), sorter.discarded)
    is_confirmed, is_open = is_kept & (sorter.y >= 0), is_kept & (sorter.y < 0)
    assert (sorter.suggestions == sorter.y)[is_confirmed].all() and (sorter.confidence[is_confirmed] == 1).all()
    assert (sorter.suggestions[~is_kept] == -1).all() and not sorter.confidence[~is_kept].any()
    assert ((sorter.confidence >= 0) & (sorter.confidence <= 1)).all() and 0 <= sorter.expected_wrong <= is_open.sum()
    assert all(sorter.suggestions[row] != name for row, name in sorter.unticked)

    rows, name = sorter.next_page(3)
    assert is_open[rows].all() and len(set(rows)) == len(rows) <= 3 and bool(len(rows)) == is_open.any()
    assert not {(row, name) for row in rows} & set(map(tuple, sorter.unticked))
    assert np.array_equal(sorter.next_page(3).rows, rows)

    proposed = [row for group in sorter.groups() for row in group]
    assert is_open[proposed].all() and (sorter.suggestions[proposed] == -1).all()
    assert not set(proposed) & set(sorter.rejected)
    assert is_confirmed[sorter.suspects().rows].all() and is_kept[sorter.strays()].all()
    assert is_kept[sorter.look_alikes(session[0])[0]].all() and all(is_kept[rows].all() for rows in sorter.duplicates())
    assert set(sorter.classify(session[0]).names) <= {-1, *sorter.y[is_confirmed]}
    assert all(one != other for one, other, _ in sorter.confusions())
    assert sum(map(len, sorter.split(3))) == np.sum(sorter.suggestions == 3) and sorter.grow(0).rows[0] == 0


@settings(max_examples=25)
@given(sessions())
def test_suggestions_depend_on_the_decisions_alone(session):
    lived = replay(*session)
    reopened = Sorter(session[0], lived.y, lived.unticked[::-1], lived.discarded, lived.rejected, lived.space)
    assert np.array_equal(reopened.suggestions, lived.suggestions)
    assert np.array_equal(reopened.confidence, lived.confidence)


@pytest.mark.parametrize("named", [[], [2], [0, 1, 2]])
def test_a_collection_is_sorted_in_a_page_for_each_unnamed_class(named):
    features, truth = blobs([40, 30, 30, 20, 12, 8])
    sorter = Sorter(features, first_of(truth, named))
    pages = [answer_page(sorter, truth) for _ in range(6 - len(named))]
    assert all(name == -1 and len(set(truth[rows])) == 1 for rows, name in pages)
    assert np.array_equal(sorter.suggestions, truth) and sorter.expected_wrong < 3
    while (sorter.y < 0).any():
        pages.append(answer_page(sorter, truth))
    assert len(pages) <= 12 and not len(sorter.next_page().rows)


def test_restoring_undoes_renames_and_merges():
    features, truth = blobs([20, 20, 20])
    sorter = Sorter(features, y := first_of(truth, [0, 1, 2]))
    before = sorter.confidence
    sorter.answer(7, yes=range(5, 12), no=[30])
    sorter.restore(y)
    assert np.array_equal(sorter.confidence, before)
    sorter.restore(np.array([9, 9, 4, -1])[y])
    assert np.array_equal(sorter.suggestions, np.array([9, 9, 4])[truth])


def test_a_rejected_group_stays_rejected_and_a_small_one_stays_proposed():
    features, truth = blobs([30, 30, 30, 40, 5])
    sorter = Sorter(features, first_of(truth, [0, 1, 2]))
    assert classes_of(sorter.groups(), truth) == [{3}, {4}]
    sorter.reject(sorter.next_page().rows)
    for name in range(3):
        sorter.answer(name, yes=np.flatnonzero(truth == name))
    assert classes_of(sorter.groups(), truth) == [{4}] and set(truth[sorter.next_page().rows]) == {4}
    assert sorter.confidence[truth == 3].max() < 0.5


def test_skipped_rows_come_last():
    features, truth = blobs([20, 20, 20])
    sorter, shown = Sorter(features, first_of(truth, [0, 1])), []
    while len(shown) < 50:
        shown += list(rows := sorter.next_page().rows)
        sorter.skip(rows)
    assert len(set(shown)) == 50 and np.array_equal(sorter.next_page().rows[:1], shown[:1])


def test_with_every_digit_named_it_beats_logistic_regression_and_knows_its_errors():
    features, truth = shuffle(*load_digits(return_X_y=True), random_state=0)
    sorter = Sorter(features, y := first_of(truth, range(10), 20))
    is_right, confidence = (sorter.suggestions == truth)[y < 0], sorter.confidence[y < 0]
    rival = LogisticRegression(max_iter=500).fit(features[y >= 0], y[y >= 0]).score(features[y < 0], truth[y < 0])
    assert is_right.mean() > rival and is_right[confidence > 0.9].mean() > 0.95
    assert 0.5 < sorter.expected_wrong / (~is_right).sum() < 2


def test_later_rows_get_names_or_are_new():
    features, truth = blobs([30] * 5)
    sorter = Sorter(features, np.where(first_of(truth, range(5), 10) >= 0, 10 * truth, -1))
    later, classes = blobs([10] * 6, seed=1)
    assert np.array_equal(sorter.classify(later).names, np.where(classes < 5, 10 * classes, -1))
    rows, similarity = sorter.look_alikes(features[:9], k=5)
    assert rows[:, 0].tolist() == list(range(9)) and (np.diff(similarity) <= 1e-6).all() and not truth[rows].any()


def test_a_class_is_split_and_a_group_is_grown():
    features, truth = blobs([20, 12, 20, 10])
    sorter = Sorter(features, np.array([5, 5, 6, -1])[truth])
    assert classes_of(sorter.split(5), truth) == [{0}, {1}] and sorter.split(99) == []
    rows, name = sorter.grow(55, 8)
    assert rows[0] == 55 and len(set(rows)) == 8 and set(truth[rows]) == {3} and name == -1


def test_a_stored_space_gives_the_same_sorter(tmp_path):
    features, truth = blobs([20, 20, 20])
    first = Sorter(features, y := first_of(truth, [0, 1]))
    storage.save(tmp_path / "space", "space", first.space)
    assert np.array_equal(
        Sorter(features, y, space=storage.load(tmp_path / "space", "space")).confidence, first.confidence
    )
    with pytest.raises(ValueError, match=r"made from features of shape \(60, 24\)"):
        Sorter(features[:50], space=first.space)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda sorter: sorter.restore([0, 1]), "each of the 9 rows"),
        (lambda sorter: sorter.restore(np.zeros(9)), "whole numbers"),
        (lambda sorter: sorter.restore(None, unticked=[1, 2, 3]), "pairs of a row and a name"),
        (lambda sorter: sorter.answer(-1, yes=[0]), "name must be"),
        (lambda sorter: sorter.answer(1, yes=[0, 9]), "from 0 to 8, not 9"),
        (lambda sorter: sorter.answer(1, yes=[0, 2], no=[2]), "both yes and no"),
        (lambda sorter: sorter.discard(np.ones(9, bool)), "whole numbers"),
        (lambda sorter: sorter.next_page(0), "size must be"),
        (lambda sorter: sorter.classify(np.ones((1, 3))), "rows of 24 numbers"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(act, message):
    sorter = Sorter(*blobs([5, 4]))
    with pytest.raises(ValueError, match=message):
        act(sorter)
    assert sorter.y.tolist() == [0] * 5 + [1] * 4 and not len(sorter.discarded)
