"""Retrieval curves (the supplement's Figures 2 and 3), and any table as a dot plot."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.tables import Table
from combemb_lib.plots.style import (
    BLUE,
    COLUMN,
    GREEN,
    ORANGE,
    PAGE,
    PALE,
    PURPLE,
    SKY,
    method_style,
    paper_style,
    plain,
    subplots,
)


def pr_curves(runs: pd.DataFrame) -> Figure:
    """Figure 2: precision against recall, a panel for each data set and bit length of a sweep."""
    return _panels(runs, "precision", "Recall")


def precision_curves(runs: pd.DataFrame) -> Figure:
    """Figure 3: precision against the number of retrieved images, up to 100."""
    return _panels(runs, "precision_at_k", "Retrieved images")


@paper_style()
def _panels(runs: pd.DataFrame, curve: str, x_label: str) -> Figure:
    """Lines are means over splits and seeds. A method without codes appears in each panel of its data set."""
    runs = runs.dropna(subset=curve)
    lengths = {
        name: sorted(set(part["bits"].dropna())) or [pd.NA] for name, part in runs.groupby("dataset", sort=False)
    }
    shape = len(lengths), max(map(len, lengths.values()))
    width = PAGE if shape[1] > 1 else COLUMN
    figure, axes = subplots(*shape, width, 0.6 + 1.65 * shape[0], sharex=True, sharey=True, squeeze=False)
    styles = _styles(runs)
    for row, (dataset, bit_lengths) in zip(axes, lengths.items(), strict=True):
        for ax, bits in zip(row, bit_lengths, strict=False):
            shown = runs[(runs["dataset"] == dataset) & (runs["bits"].isna() | runs["bits"].isin([bits]))]
            for label, group in shown.groupby("label", sort=False):
                _draw_mean(ax, group, curve, styles[label])
            ax.set(title=f"{plain(heading('dataset', dataset))}, {heading('bits', bits)}", ylim=(0, 1.02))
        for ax in row[len(bit_lengths) :]:
            ax.set_visible(False)
        row[0].set_ylabel("Precision")
    for ax in axes[-1]:
        ax.set_xlabel(x_label)

    fewest, most = runs.groupby(["dataset", "bits", "label"], dropna=False).size().agg(["min", "max"])
    count = f"{most}" if fewest == most else f"{fewest} to {most}"
    figure.legend(
        [Line2D([], [], **style) for style in styles.values()],
        [plain(label) for label in styles],
        loc="outside lower center",
        ncols=min(len(styles), 4 if width == PAGE else 3),
        title=f"Mean of {count} runs; bands span the lowest to the highest" if most > 1 else None,
        title_fontsize=7,
        handlelength=2.8,
    )
    return figure


def _styles(runs: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """A method's first row has the method's look. Further variants of it get a colour and a marker of their own."""
    rows, styles = runs.drop_duplicates("label"), {}
    spare_looks = cycle(zip((SKY, GREEN, BLUE, PURPLE, ORANGE), "<>phd", strict=True))
    for label, method, is_variant in zip(rows["label"], rows["method"], rows["method"].duplicated(), strict=True):
        styles[label] = method_style(method)
        if is_variant:
            styles[label]["color"], styles[label]["marker"] = next(spare_looks)
    return styles


def _draw_mean(ax: Axes, runs: pd.DataFrame, curve: str, style: dict[str, Any]) -> None:
    length = min(map(len, runs[curve]))
    values = np.stack([line[:length] for line in runs[curve]])
    x = runs["recall"].iloc[0] if curve == "precision" else np.arange(1, length + 1)
    ax.plot(x, values.mean(0), markevery=max(length // 5, 1), **style)
    ax.fill_between(x, values.min(0), values.max(0), color=style["color"], alpha=0.1, linewidth=0)


@paper_style()
def dot_plot(table: Table) -> Figure:
    """A panel for each column of `table`: means with bars of one standard deviation. Reported numbers are hollow."""
    cells, columns = table.cells(), table.headers()
    rows = list(cells["row"].unique())
    across = min(len(columns), 4 if len(columns) == 4 else 3)
    down = -(-len(columns) // across)
    height = 0.2 + down * (0.55 + 0.15 * len(rows))
    figure, axes = subplots(down, across, PAGE if across > 1 else COLUMN, height, sharey=True, squeeze=False)
    for ax, column in zip(axes.flat, columns, strict=False):
        for cell in cells[[other == column for other in cells["column"]]].itertuples():
            colour = method_style(str(getattr(cell, "method", "")))["color"]
            face = "white" if cell.source == "reported" else colour
            ax.errorbar(cell.mean, rows.index(cell.row), xerr=cell.std, fmt="o", color=colour, mfc=face, linewidth=0.8)
        ax.set_title(plain(", ".join(column), 60))
        ax.grid(axis="y", color=PALE, linewidth=0.4)
    for ax in axes.flat[len(columns) :]:
        ax.set_visible(False)
    for row in axes:  # panels side by side share a scale
        limits = np.array([ax.get_xlim() for ax in row if ax.get_visible()])
        for ax in row:
            ax.set_xlim(limits.min(), limits.max())
    axes[0, 0].set_yticks(range(len(rows)), [plain(row) for row in rows])
    axes[0, 0].set_ylim(len(rows) - 0.5, -0.5)
    scores = ", ".join(heading("score", name) for name in cells["score"].unique())
    figure.supxlabel(plain(scores) + (" (mean and standard deviation)" if cells["std"].notna().any() else ""))
    return figure
