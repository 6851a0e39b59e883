from itertools import combinations

import numpy as np
import pytest
from matplotlib.text import Text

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


def crowd(n_classes):
    random, labels = np.random.default_rng(0), np.repeat(range(n_classes), 5)
    points = random.normal(size=(n_classes, 2))[labels] ** 3 + 0.05 * random.normal(size=(len(labels), 2))
    classes = {"seen": np.setdiff1d(labels, labels[::20]), "novel": labels[::20], "labels": labels}
    return classes | {
        "class_names": [f"long name {n}" for n in range(n_classes)],
        "coordinates": dict.fromkeys("ABC", points),
    }


@pytest.mark.parametrize(("n_classes", "n_named"), [(16, 16), (200, 50)])
def test_names_keep_apart_and_inside_the_panel_at_any_size(n_classes, n_named):
    figure = plot_tsne_panels(crowd(n_classes))
    for width in 6.875, 6:
        figure.set_figwidth(width)
        figure.draw_without_rendering()
        ax = figure.axes[0]
        boxes = [Text.get_window_extent(name) for name in ax.texts if name.get_visible()]
        assert len(boxes) == n_named and all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert (n_classes > 20) == ("2 long name 4" in [text.get_text() for text in figure.legends[0].texts])


def test_highlighted_classes_alone_are_coloured_and_named():
    ax = plot_tsne_panels(crowd(200), highlight=["long name 4", 7]).axes[0]
    assert [name.get_text() for name in ax.texts] == ["long name 4", "long name 7"]
    assert [len(dots.get_offsets()) for dots in ax.collections] == [5, 5, 990]
    with pytest.raises(ValueError, match="Did you mean"):
        plot_tsne_panels(crowd(16), highlight="lung name 4")
