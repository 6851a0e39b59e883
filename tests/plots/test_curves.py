import numpy as np
import pytest

from combemb_lib.experiments import table
from combemb_lib.experiments.results import as_frame
from combemb_lib.plots.curves import dot_plot, pr_curves, precision_curves
from combemb_lib.plots.style import PAGE, png_bytes
from combemb_lib.studies.reported import REPORTED_TABLE_2

ROWS = [("_mine $\\oops$", "combemb", 12), ("_mine $\\oops$", "combemb", 24), ("Chance", "chance", None)]
RUNS = as_frame(
    [
        {"dataset": "toy $\\oops$", "label": label, "method": method, "bits": bits, "map": level}
        | {"recall": [0, 0.5, 1], "precision": [1, level, 0], "precision_at_k": [1, level]}
        for label, method, bits in ROWS
        for level in (0.2, 0.6)
    ]
)


@pytest.mark.parametrize(
    ("plot", "x", "y"), [(pr_curves, [0, 0.5, 1], [1, 0.4, 0]), (precision_curves, [1, 2], [1, 0.4])]
)
def test_each_panel_has_the_mean_of_every_row(plot, x, y):
    figure = plot(RUNS)
    assert [len(ax.lines) for ax in figure.axes] == [2, 2] and figure.get_figwidth() == PAGE
    assert np.allclose(figure.axes[1].lines[0].get_data(), [x, y])
    assert len(figure.legends[0].texts) == 2 and png_bytes(figure)


def test_dot_plot_shows_reported_numbers_hollow():
    figure = dot_plot(table(RUNS, columns="bits", reported=REPORTED_TABLE_2))
    dots = [bars.lines[0] for bars in figure.axes[0].containers]
    assert [dot.get_xdata()[0] for dot in dots] == pytest.approx([0.4, 0.4, 0.274, 0.556, 0.667])
    assert [dot.get_markerfacecolor() == "white" for dot in dots] == [False, False, True, True, True]
    assert png_bytes(figure)
