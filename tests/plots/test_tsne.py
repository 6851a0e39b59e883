import numpy as np

from combemb_lib.plots import (
    plot_tsne_panels,
)
from combemb_lib.plots.style import png_bytes

NAMES = [r"$\oops$", "_hidden", "a^b_c", "007"]  # the first would raise if it were read as maths


def test_figure_4_shows_every_point_and_names_every_class_in_each_panel():
    labels, points = np.repeat(range(4), 5), np.arange(40.0).reshape(20, 2)
    snapshot = {"class_names": NAMES, "seen": [0, 1, 2], "novel": [3], "labels": labels}
    figure = plot_tsne_panels(snapshot | {"coordinates": {"one": points, "two": -points}})
    for ax in figure.axes:
        assert [len(dots.get_offsets()) for dots in ax.collections[:2]] == [15, 5] and len(ax.texts) == 4
    assert png_bytes(figure)
