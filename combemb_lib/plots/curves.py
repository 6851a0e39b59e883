"""Retrieval curves: the supplement's Figures 2 and 3."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from combemb_lib.experiments import provenance
from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.tables import finished, refuse_mixed, under_every_bit_length
from combemb_lib.plots.layout import legend_below, panel_title, panels
from combemb_lib.plots.looks import row_styles
from combemb_lib.plots.style import noted, paper_style, plain


def pr_curves(runs: pd.DataFrame, bands: bool = True) -> Figure:
    """Figure 2: precision against recall, a panel for each data set and bit length of a sweep.

    Lines are means over splits and seeds, and `bands` span the lowest run to the highest.
    """
    return _curves(runs, "precision", "Recall", bands)


def precision_curves(runs: pd.DataFrame, bands: bool = True) -> Figure:
    """Figure 3: precision against the number of retrieved images, up to 100. Otherwise as `pr_curves`."""
    return _curves(runs, "precision_at_k", "Retrieved images", bands)


@paper_style()
def _curves(runs: pd.DataFrame, curve: str, x_label: str, bands: bool) -> Figure:
    runs = under_every_bit_length(finished(runs, [curve]).dropna(subset=curve))
    refuse_mixed(runs, ["dataset", "bits", "label"])
    by_panel = {
        (heading("dataset", dataset), heading("bits", bits)): panel
        for dataset, part in runs.groupby("dataset", sort=False)
        for bits, panel in part.groupby("bits", dropna=False)
    }
    figure, rows = panels(list(by_panel), 1.5 if len(by_panel) > 1 else 2, sharey=True)
    styles = row_styles(runs)
    for row in rows:
        for titles, ax in row:
            for label, group in by_panel[titles].groupby("label", sort=False):
                _draw_mean(ax, group, curve, styles[label], bands)
            ax.set_title(panel_title(titles, max(map(len, rows))))
        row[0][1].set_ylabel("Precision")
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.02))
    for _, ax in rows[-1]:
        ax.set_xlabel(x_label)
    handles = [Line2D([], [], **style) for style in styles.values()]
    legend_below(figure, handles, [plain(label, 60) for label in styles], handlelength=2.8)

    fewest, most = runs.groupby(["dataset", "bits", "label"], dropna=False).size().agg(["min", "max"])
    summary = f"Each line is the mean of {most if fewest == most else f'{fewest} to {most}'} runs"
    summary += ", and its band spans the lowest to the highest" * bands
    return noted(figure, f"{summary if most > 1 else 'Each line is one run'}. {provenance(runs)}")


def _draw_mean(ax: Axes, runs: pd.DataFrame, curve: str, style: dict[str, Any], band: bool) -> None:
    length = min(map(len, runs[curve]))
    values = np.stack([line[:length] for line in runs[curve]])
    x = runs["recall"].iloc[0] if curve == "precision" else np.arange(1, length + 1)
    step = max(length // 5, 1)
    ax.plot(x, values.mean(0), markevery=(3 * len(ax.lines) % step, step), **style)  # markers do not pile up
    if band:
        ax.fill_between(x, values.min(0), values.max(0), color=style["color"], alpha=0.1, linewidth=0)
