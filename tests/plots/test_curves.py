import numpy as np
import pandas as pd
import pytest

from combemb_lib.experiments import class_table, compare, table
from combemb_lib.experiments.results import as_frame
from combemb_lib.plots import dot_plot, plot_class_scores, plot_comparison, pr_curves, precision_curves
from combemb_lib.plots.looks import BUILT_IN
from combemb_lib.plots.style import PAGE, png_bytes
from combemb_lib.studies.reported import REPORTED_TABLE_2

ROWS = [("_mine $\\oops$", "combemb", 12), ("_mine $\\oops$", "combemb", 24), ("Chance", "chance", None)]
RUNS = as_frame(
    [
        {
            "dataset": "toy $\\oops$",
            "label": label,
            "method": method,
            "bits": bits,
            "map": level,
            "split": int(level > 0.5),
        }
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
    bars, dots = figure.axes[0].collections
    assert dots.get_offsets()[:, 0].tolist() == pytest.approx([0.4, 0.4, 0.274, 0.556, 0.667])
    assert (dots.get_facecolors() == 1).all(axis=1).tolist() == [False, False, True, True, True]
    assert bars.get_segments()[0][:, 0] == pytest.approx([0.4 - 0.08**0.5, 0.4 + 0.08**0.5]) and png_bytes(figure)


def test_a_long_legend_fits_and_a_users_methods_have_colours_of_their_own():
    methods = ["features", "pq", "pq", "combemb", "Hers", "HerOther"]
    one = RUNS[RUNS["bits"] == 12]
    runs = pd.concat(one.assign(method=name, label=f"{'a long name ' * 2}{row}") for row, name in enumerate(methods))
    figure = pr_curves(runs)
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1 and box.y1 <= figure.axes[0].get_tightbbox().y0
    colours = [line.get_color() for line in figure.axes[0].lines]
    assert len(set(colours)) == 6 and not set(colours[-2:]) & {colour for colour, _, _ in BUILT_IN.values()}


def test_a_comparison_shows_its_intervals_and_its_pairs():
    runs = RUNS.assign(map=[0.3, 0.9, 0.2, 0.6, 0.2, 0.6])
    comparison = compare(runs, "Chance", columns="bits")
    ax = plot_comparison(comparison).axes[0]
    (interval,), (zero, pairs) = ax.collections[0].get_segments(), ax.lines
    assert interval[:, 0] == pytest.approx(comparison.frame.loc[0, ["low", "high"]].tolist())
    assert list(pairs.get_xdata()) == pytest.approx([0.1, 0.3]) and list(zero.get_xdata()) == [0, 0]


@pytest.mark.parametrize("count", [3, 100])
def test_scores_by_class_for_few_classes_and_many(count):
    scores = {"class_ids": [np.arange(count)] * 6, "class_scores": [np.linspace(1, 0, count)] * 6}
    by_class = class_table(RUNS.assign(task="retrieval", **scores), [f"$class {label}" for label in range(count)])
    figure = plot_class_scores(by_class)
    assert by_class.wide().shape == (count, 4) and png_bytes(figure)
    if count == 3:
        assert figure.axes[0].collections[0].get_array()[0].tolist() == [0, 50, 100]
