"""The effort of sorting a collection, for a simulated reviewer."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from combemb_lib.experiments.headings import heading
from combemb_lib.plots.layout import legend_below, panels
from combemb_lib.plots.style import GREY, VERMILION, noted, paper_style, plain


@paper_style()
def plot_sorting_curves(runs: pd.DataFrame) -> Figure:
    """A panel for each data set of `load_sorting`: the images rightly named, against the actions spent on them."""
    figure, rows = panels([(name,) for name in runs["dataset"].unique()], row_height=1.6, sharey=True)
    lines = {}
    for row in rows:
        for (dataset,), ax in row:
            for label, draws in runs[runs["dataset"] == dataset].groupby("label", sort=False):
                goals = min(draws["goals"], key=len)
                actions = np.array([curve[: len(goals)] for curve in draws["actions"]])
                colour, line = (VERMILION, "-") if label == "Sorter" else (GREY, "--")
                ax.fill_betweenx(goals, actions.min(0), actions.max(0), color=colour, alpha=0.2, linewidth=0)
                (lines[plain(label)],) = ax.plot(actions.mean(0), goals, color=colour, linestyle=line)
            ax.set(title=plain(heading("dataset", dataset)), xlabel="simulated actions an image", xlim=0)
            ax.xaxis.set_major_locator(MaxNLocator(5))
            ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        row[0][1].set_ylabel("images rightly named")
    legend_below(figure, list(lines.values()), list(lines))
    draws = runs["seed"].nunique()
    return noted(figure, f"A simulated reviewer who makes no mistakes. Lines average {draws} draws; bands span them.")
