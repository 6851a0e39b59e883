import numpy as np
import pytest

from combemb_lib.plots import plot_codeword_similarity, plot_codewords
from combemb_lib.plots.style import png_bytes

NAMES = [r"$\oops$", "_hidden", "a^b", "007"]  # the first would raise if it were read as maths
CODEWORDS = np.array([[0, 0, 0], [0, 1, 1], [1, 1, 1], [0, 0, 1]])


def names(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def boxes(ax):
    """The (column, row) of the solid boxes, and of the dotted ones."""
    return [sorted(tuple(path.vertices[0].astype(int)) for path in kind.get_paths()) for kind in ax.collections[1:]]


def test_figure_1_puts_novel_classes_last_and_boxes_their_two_nearest():
    figure = plot_codeword_similarity(CODEWORDS, NAMES, novel=[1], order="given")
    ax = figure.axes[0]
    assert names(ax.yaxis)[1:] == ["a^b", "007", "_hidden"]
    shown = ax.collections[0].get_array()
    assert shown.mask.diagonal().all() and shown[3, :3].tolist() == [1, 2, 2]
    assert boxes(ax) == [[(1, 3), (2, 3)], []] and png_bytes(figure)


def test_figure_1_dots_a_class_that_ties_with_the_second_nearest():
    figure = plot_codeword_similarity(np.array([[0, 1], [1, 0], [0, 2], [0, 0]]), NAMES, novel=[3], order="given")
    assert boxes(figure.axes[0]) == [[(0, 3), (1, 3)], [(2, 3)]]


def test_alike_classes_stand_side_by_side():
    codewords = np.array([[0, 0, 0, 0], [3, 3, 3, 3], [0, 0, 0, 1], [3, 3, 2, 3], [0, 0, 1, 1]])
    order = "".join(names(plot_codeword_similarity(codewords, "aXbYc").axes[0].yaxis))
    assert ("abc" in order or "cba" in order) and ("XY" in order or "YX" in order)


def test_a_subset_boxes_only_the_true_nearest():
    ax = plot_codeword_similarity(CODEWORDS, NAMES, [1], classes=[0, "007", "_hidden"], order="given").axes[0]
    assert names(ax.xaxis)[1:] == ["007", "_hidden"] and boxes(ax) == [[(1, 2)], []]
    with pytest.raises(ValueError, match="no novel rows"):
        plot_codeword_similarity(CODEWORDS, NAMES, [1], classes=[0, 2], rows="novel")


def test_of_200_classes_each_novel_row_is_named_with_its_nearest_in_legible_type():
    codewords, labels = np.random.default_rng(0).integers(4, size=(200, 36)), list(map(str, range(200)))
    figure = plot_codeword_similarity(codewords, labels, range(0, 200, 4))
    figure.draw_without_rendering()
    ax = figure.axes[0]
    assert sorted(map(int, names(ax.yaxis))) == list(range(0, 200, 4))
    assert {row for _, row in boxes(ax)[0]} == set(range(50))
    ticks = ax.get_xticklabels()
    assert min(tick.get_size() for tick in ticks) >= 5 and ax.bbox.width / figure.dpi * 72 / len(ticks) >= 5
    whole = plot_codewords(codewords, labels, range(0, 200, 4)).axes[0]
    assert names(whole.yaxis) == ["150 seen classes", "50 novel classes"]
