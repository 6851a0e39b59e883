import numpy as np
from sklearn.linear_model import LogisticRegression

from combemb_lib.lessons.pairs import plot_pairs
from combemb_lib.lessons.toy import plot_partition, toy_classes, toy_codes
from combemb_lib.plots.style import png_bytes
from combemb_lib.plots.training import plot_training

NAMES = [r"$\oops$", "_hidden", "a^b_c", "007"]  # the first would raise if it were read as maths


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
