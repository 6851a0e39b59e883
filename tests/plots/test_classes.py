import numpy as np

from combemb_lib.datasets import open_set_split
from combemb_lib.plots import (
    plot_codeword_similarity,
    plot_codewords,
    plot_split,
)
from combemb_lib.plots.style import png_bytes

NAMES = [r"$\oops$", "_hidden", "a^b_c", "007"]  # the first would raise if it were read as maths
CODEWORDS = np.array([[0, 0, 0], [0, 1, 1], [1, 1, 1], [0, 0, 1]])


def test_figure_1_puts_novel_classes_last_and_boxes_their_two_nearest():
    figure = plot_codeword_similarity(CODEWORDS, NAMES, novel=[1])
    ax = figure.axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()][1:] == ["a^b_c", "007", "_hidden"]
    shown = ax.images[0].get_array()
    assert shown.mask.diagonal().all() and shown[3, :3].tolist() == [1, 2, 2]
    assert sorted(tuple(box.get_center().round()) for box in ax.patches) == [(1, 3), (2, 3)]
    assert png_bytes(figure)


def test_figure_1_dots_a_class_that_ties_with_the_second_nearest():
    ax = plot_codeword_similarity(np.array([[0, 1], [1, 0], [0, 2], [0, 0]]), NAMES, novel=[3]).axes[0]
    assert [box.get_linestyle() == "-" for box in ax.patches] == [True, True, False]


def test_many_classes_draw_without_their_names():
    codewords = np.random.default_rng(0).integers(4, size=(200, 36))
    assert not plot_codewords(codewords, list(map(str, range(200))), range(0, 200, 4)).axes[0].get_yticklabels()


def test_split_bars_count_the_rows_and_hatch_novel_classes():
    labels = np.repeat(range(4), 10)
    figure = plot_split(labels, open_set_split(labels, novel=[0]), NAMES)
    labelled, _, query = figure.axes[0].containers
    assert [bar.get_height() for bar in labelled] == [5, 5, 5, 0]
    assert [(bar.get_height(), bool(bar.get_hatch())) for bar in query] == [(0, False)] * 3 + [(5, True)]
    assert png_bytes(figure)
