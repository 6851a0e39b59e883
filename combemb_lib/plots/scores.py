"""Tables as pictures: means, paired differences, and scores class by class."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from combemb_lib.experiments import Comparison, Table
from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.tables import NOT_SHARES
from combemb_lib.plots.layout import panel_title, panels, short_names
from combemb_lib.plots.looks import method_colours
from combemb_lib.plots.matrices import heat_map, name_ticks
from combemb_lib.plots.style import BLACK, BLUE, COLUMN, GREY, PAGE, PALE, noted, paper_style, plain, subplots


@paper_style()
def dot_plot(table: Table) -> Figure:
    """A panel for each column of `table`: means with bars of one standard deviation. Reported numbers are hollow."""
    if isinstance(table, Comparison):
        return plot_comparison(table)
    cells = table.cells()
    figure, _ = _dots(table, cells.assign(low=cells["mean"] - cells["std"], high=cells["mean"] + cells["std"]))
    scores = [heading("score", name) for name in cells["score"].unique()]
    spread = "mean and standard deviation" if cells["std"].notna().any() else ""
    label = f"{scores[0]} ({spread})".removesuffix(" ()") if len(scores) == 1 else spread.capitalize()
    figure.supxlabel(plain(label, 70))
    return figure


@paper_style()
def plot_comparison(comparison: Comparison, show_pairs: bool = True) -> Figure:
    """What `compare` found: each mean difference with its interval and, as small ticks, the pairs of runs."""
    cells = comparison.cells()
    figure, axes = _dots(comparison, cells, np.r_[0, comparison.pairs["difference"] if show_pairs else []])
    pairs = comparison.pairs.merge(cells[list(dict.fromkeys(["label", *comparison.columns, "score", "column"]))])
    for column, ax in axes.items():
        ax.axvline(0, color=BLACK, linewidth=0.6, zorder=1)
        if show_pairs:
            shown = pairs[[other == column for other in pairs["column"]]]
            places = shown["label"].map(list(cells["row"].unique()).index)
            ax.plot(shown["difference"], places, "|", color=GREY, markersize=5, markeredgewidth=0.5, zorder=2)
    scores = cells["score"].unique()
    label = f"{heading('score', scores[0]) + ' d' if len(scores) == 1 else 'D'}ifference from {comparison.baseline}"
    interval = f" ({100 * comparison.level:g}% interval)" * bool(cells["low"].notna().any())
    figure.supxlabel(plain(label + interval, 70))
    return noted(figure, comparison.caption + " Ticks are single pairs." * show_pairs)


@paper_style()
def plot_class_scores(table: Table) -> Figure:
    """A `class_table` as a heat map, with a row for each method and the hardest classes first.

    With many classes it shows how each method's scores are spread instead.
    """
    cells = table.cells()
    cells["method"] = [", ".join(column) for column in cells["column"]]
    means = cells.pivot_table("mean", "method", "row", sort=False)
    means = means[means.mean().sort_values(kind="stable").index]
    score, (n_methods, n_classes) = heading("score", cells["score"].iloc[0]), means.shape
    height = 0.16 * n_methods
    if n_classes > 60:
        figure, ax = subplots(width=COLUMN, height=0.5 + height)
        sns.stripplot(means.T.to_numpy(), orient="h", jitter=False, color=BLUE, size=4, alpha=0.15, ax=ax)
        ax.plot(means.mean(axis=1), range(n_methods), "|", color=BLACK, markersize=8, zorder=4)
        ax.set(xlabel=f"{plain(score)} of each of {n_classes} classes")
        ax.set_yticks(range(n_methods), map(plain, means.index))
        return noted(figure, table.caption + " A dot is a class, and the bar their mean.")
    names = short_names(means.columns, 28)
    figure, ax = subplots(width=COLUMN if n_classes <= 8 else PAGE, height=0.3 + height + 0.045 * max(map(len, names)))
    heat_map(ax, 100 * means.to_numpy(), 100, f"{plain(score)} (%)", numbers=n_classes <= 32)
    name_ticks(ax.xaxis, names)
    name_ticks(ax.yaxis, [plain(name) for name in means.index])
    return noted(figure, table.caption)


def _dots(table: Table, cells: pd.DataFrame, also_shown: np.ndarray | None = None) -> tuple[Figure, dict[tuple, Axes]]:
    """Each cell's `mean`, with a bar from `low` to `high`. Panels side by side share a scale."""
    names = list(cells["row"].unique())
    cells = cells.assign(colour=method_colours(cells.get("method", pd.Series(None, cells.index))))
    figure, rows = panels(table.headers(), 0.5 + 0.14 * max(len(names), 4), sharey=True)
    for row in rows:
        of_shares = []
        for column, ax in row:
            shown = cells[[other == column for other in cells["column"]]]
            places = shown["row"].map(names.index)
            faces = shown["colour"].where(shown["source"] == "measured", "white")
            ax.hlines(places, shown["low"], shown["high"], colors=list(shown["colour"]), linewidth=0.9, zorder=3)
            ax.scatter(shown["mean"], places, 14, list(faces), edgecolors=list(shown["colour"]), lw=0.9, zorder=4)
            ax.set_title(panel_title(column, max(map(len, rows))))
            ax.grid(axis="y", color=PALE, linewidth=0.4)
            ax.set_axisbelow(True)
            ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            of_shares += [] if shown["score"].isin(NOT_SHARES).any() else [ax]
        if of_shares:
            ends = np.r_[np.ravel([ax.get_xlim() for ax in of_shares]), [] if also_shown is None else also_shown]
            for ax in of_shares:
                ax.set_xlim(ends.min() - 0.02 * np.ptp(ends), ends.max() + 0.02 * np.ptp(ends))
    first = rows[0][0][1]
    first.set_yticks(range(len(names)), [plain(name, 44) for name in names])
    first.set_ylim(len(names) - 0.5, -0.5)
    return noted(figure, table.caption), {column: ax for row in rows for column, ax in row}
