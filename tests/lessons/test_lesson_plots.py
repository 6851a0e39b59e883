import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from combemb_lib.datasets import open_set_split
from combemb_lib.lessons.pairs import plot_pairs
from combemb_lib.lessons.toy import plot_partition, toy_classes, toy_codes
from combemb_lib.plots.classes import plot_codeword_similarity, plot_codewords, plot_split
from combemb_lib.plots.images import plot_contact_sheet, plot_retrieval, thumbnail
from combemb_lib.plots.style import png_bytes
from combemb_lib.plots.training import plot_training
from combemb_lib.plots.tsne import plot_tsne_panels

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


@pytest.mark.parametrize("shape", [(8, 8, 1), (90, 70, 3), (384,), (1,)])
def test_results_get_a_tick_or_a_cross_whatever_the_inputs(shape):
    inputs = np.random.default_rng(0).integers(256, size=(5, *shape)).astype(np.uint8 if shape[1:] else np.float32)
    relevant = np.array([[True, False, True], [False, False, False]])
    figure = plot_retrieval(inputs[:2], inputs, np.array([[0, 1, 2], [2, 3, 4]]), relevant, NAMES[:2], [NAMES[:3]] * 2)
    assert [len(frames.get_paths()) for frames in figure.axes[0].collections] == [2, 4]
    assert png_bytes(figure)


def test_contact_sheet_puts_each_image_in_its_place():
    inputs = np.array([10, 20, 30], np.uint8).reshape(3, 1, 1, 1)
    sheet = plot_contact_sheet(inputs, [[2, 0], [1]]).axes[0].images[0].get_array()[..., 0]
    assert sheet[:: len(sheet) // 2, :: sheet.shape[1] // 2].tolist() == [[30, 10], [20, 255]]
    assert thumbnail(np.zeros(5, np.float32), 4).shape == (4, 4, 3)
    with pytest.raises(ValueError, match="nothing to draw"):
        plot_contact_sheet(inputs, [[]])


def test_pair_mask_tells_right_wrong_and_missed_pairs_apart():
    similarity = np.array([[1, 0.9, 0.1], [0.9, 1, 0.1], [0.1, 0.1, 1]])
    figure = plot_pairs(similarity, np.array([1, 0, 1]), np.array([True, False, True]), 0.5)
    assert figure.axes[0].images[0].get_array().tolist() == [[3, 2, 0], [2, 3, 1], [0, 1, 3]]


def test_three_coarse_classifiers_give_every_toy_class_its_own_region():
    points, labels = toy_classes()
    coarse = [LogisticRegression().fit(points[labels < 3], labels[labels < 3] == label) for label in range(3)]
    centres = np.array([points[labels == label].mean(0) for label in range(5)])
    assert [len(np.unique(toy_codes(coarse[:count], centres), axis=0)) for count in (1, 2, 3)] == [2, 4, 5]
    assert plot_partition(points, labels, 3, coarse).axes[0].get_title() == "3 classifiers, 7 regions"


def test_training_curves_show_the_last_stage_of_each_run():
    history = [{"stage": "first", "step": 9, "loss": 5.0, "early": 5.0}]
    history += [{"stage": "main", "step": step, "loss": 1 / step, "my_term": 1 / step} for step in (1, 2)]
    figure = plot_training({NAMES[0]: history, NAMES[1]: history})
    (ax,) = figure.axes
    assert ax.get_title() == "my term" and [list(line.get_ydata()) for line in ax.lines] == [[1, 0.5]] * 2
    assert figure.legends[0].get_texts()[1].get_text() == "_hidden" and png_bytes(figure)


def test_figure_4_shows_every_point_and_names_every_class_in_each_panel():
    labels, points = np.repeat(range(4), 5), np.arange(40.0).reshape(20, 2)
    snapshot = {"class_names": NAMES, "seen": [0, 1, 2], "novel": [3], "labels": labels}
    figure = plot_tsne_panels(snapshot | {"coordinates": {"one": points, "two": -points}})
    for ax in figure.axes:
        assert [len(dots.get_offsets()) for dots in ax.collections[:2]] == [15, 5] and len(ax.texts) == 4
    assert png_bytes(figure)
