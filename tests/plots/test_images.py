import numpy as np
import pytest

from combemb_lib.datasets import Dataset
from combemb_lib.plots import (
    pictures_of,
    plot_contact_sheet,
    plot_retrieval,
)
from combemb_lib.plots.style import png_bytes

NAMES = [r"$\oops$", "_hidden", "a^b_c", "007"]  # the first would raise if it were read as maths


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
    with pytest.raises(ValueError, match="nothing to draw"):
        plot_contact_sheet(inputs, [[]])


def test_feature_vectors_are_shown_by_class_name_and_never_as_noise():
    features = np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32)
    data = Dataset(features, np.array([0, 3, -1]), NAMES, "mine")
    for source, texts in (data, [r"\$\oops\$", "007", "unlabelled"]), (features, ["feature vector"] * 3):
        figure = plot_contact_sheet(source, [[0, 1, 2]])
        assert [text.get_text() for text in figure.axes[0].texts] == texts and png_bytes(figure)
        assert len(np.unique(figure.axes[0].images[0].get_array().reshape(-1, 3), axis=0)) <= 4
    flags = Dataset(features, np.array([[0, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]]), NAMES, "mine")
    assert pictures_of(flags).tolist() == ["a^b_c, 007", "unlabelled", "_hidden"]
