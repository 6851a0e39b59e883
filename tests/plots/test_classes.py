import numpy as np

from combemb_lib.datasets import open_set_split
from combemb_lib.plots import (
    plot_split,
)
from combemb_lib.plots.style import png_bytes

NAMES = [r"$\oops$", "_hidden", "a^b_c", "007"]  # the first would raise if it were read as maths


def test_split_bars_count_the_rows_and_hatch_novel_classes():
    labels = np.repeat(range(4), 10)
    figure = plot_split(labels, open_set_split(labels, novel=[0]), NAMES)
    labelled, _, query = figure.axes[0].containers
    assert [bar.get_height() for bar in labelled] == [5, 5, 5, 0]
    assert [(bar.get_height(), bool(bar.get_hatch())) for bar in query] == [(0, False)] * 3 + [(5, True)]
    assert png_bytes(figure)
