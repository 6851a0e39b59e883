import numpy as np
import pytest

from combemb_lib.experiments import Config
from combemb_lib.plots import plot_sorting_curves
from combemb_lib.studies import load_sorting, measure, simulate_sorting
from combemb_lib.studies.sorting import GOALS, SORTERS, draw_collection


class Scripted:
    """Offers the given pages, and suggests only what was confirmed."""

    def __init__(self, count, pages):
        self.suggestions, self.pages = np.full(count, -1), iter(pages)

    def next_page(self, size):
        rows, name = next(self.pages)
        return np.array(rows), name

    def answer(self, name, yes, no):
        self.suggestions[yes] = name


def test_the_reviewer_pays_for_clicks_typing_and_confirming():
    truth = np.array([7, 7, 7, 7, 7, 1, 2, 3, 4])
    pages = [([0, 1, 2, 5], 7), ([3, 4], -1), ([5, 6, 7, 8], 3)]
    history = simulate_sorting(Scripted(9, pages), truth, goal=0.6)
    assert np.diff(history["actions"]).tolist() == [2, 3, 3] and history["shown"].tolist() == [0, 4, 6, 10]


def test_half_of_the_classes_start_with_five_true_labels():
    labels = np.r_[np.arange(6).repeat(20), [-1] * 9]
    rows, y = draw_collection(labels, seed=3)
    assert len(rows) == 120 and (y == labels[rows])[y >= 0].all()
    assert np.unique(y[y >= 0], return_counts=True)[1].tolist() == [5, 5, 5]


def test_the_sorter_beats_the_control_on_the_groceries_and_both_are_drawn(tmp_path):
    measure("sorting", Config(dataset="groceries"), seeds=[5], folder=tmp_path)
    runs = load_sorting(folder=tmp_path)
    ours, control = runs["actions"]
    assert len(ours) == len(control) == len(GOALS) and (np.diff(ours) >= 0).all() and ours[-1] < control[-1] / 2
    figure = plot_sorting_curves(runs)
    assert [text.get_text() for text in figure.legends[0].texts] == list(SORTERS) and "simulated" in figure.note
    with pytest.raises(ValueError, match="Predict and validate"):
        measure("sorting", Config(dataset="groceries"), labels=["GPQ"], folder=tmp_path)
