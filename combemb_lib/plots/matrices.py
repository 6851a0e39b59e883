"""Heat maps with a row or a column for each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from combemb_lib.plots.layout import short_names
from combemb_lib.plots.style import BLACK, tidy_ticks

FEW = 21  # classes that fit a column's width, and whose cells have room for a number
NAME_LETTERS = 32
MOST_NAMES = 64  # along a page's width, in the smallest type that prints legibly


def heat_map(ax: Axes, values: np.ndarray, top: float, scale: str = "", numbers: bool | None = None) -> None:
    """Shade from 0 to `top`, leaving NaN blank. By default the numbers are written in when they fit."""
    sns.heatmap(
        values,
        ax=ax,
        vmin=0,
        vmax=top,
        cmap="cividis",
        annot=len(values) <= FEW and values.shape[1] <= 48 if numbers is None else numbers,
        fmt=".0f",
        annot_kws={"size": 6 if values.shape[1] <= 16 else 5.5, "va": "center_baseline", "in_layout": False},
        xticklabels=False,
        yticklabels=False,
        cbar=False,
        rasterized=True,  # vector cells show seams in many viewers
    )
    if scale:
        slenderness = 12 + min(len(values), 40)
        ticks = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10])
        bar = ax.figure.colorbar(ax.collections[0], ax=ax, label=scale, ticks=ticks, aspect=slenderness, pad=0.02)
        bar.outline.set_visible(False)  # type: ignore[operator]
        tidy_ticks(bar.ax)


def name_ticks(axis: Axis, names: Sequence[str], first: float = 0.5) -> None:
    """One name at each cell's middle, which for the first is at `first`, in type that leaves them apart."""
    turned = axis is axis.axes.xaxis and max(map(len, names)) > (2 if len(names) <= FEW else 0)
    size = 7 if len(names) <= 12 else 6 if len(names) <= 50 else 5
    axis.set_ticks(first + np.arange(len(names)), names, size=size, rotation=90 * turned)
    axis.set_tick_params(length=0)


def name_classes(axis: Axis, class_names: Sequence[str], order: np.ndarray, n_seen: int, first: float = 0.5) -> None:
    """Name the classes along an axis, novel ones in bold behind a rule. Too many to read are only counted."""
    ax = axis.axes
    if 0 < n_seen < len(order):
        rule = ax.axvline if axis is ax.xaxis else ax.axhline
        outline = [withStroke(linewidth=2, foreground="white")]
        rule(n_seen + first - 0.5, color=BLACK, linewidth=0.8, path_effects=outline)
    if len(order) > MOST_NAMES:
        blocks = {"seen": (0, n_seen), "novel": (n_seen, len(order))}
        counts = {(a + b) / 2: f"{b - a} {kind} classes" for kind, (a, b) in blocks.items() if b > a}
        upright: dict[str, Any] = {"rotation": 90, "va": "center"} if axis is ax.yaxis else {}
        axis.set_ticks(list(counts), counts.values(), **upright)
        return axis.set_tick_params(length=0)
    names = short_names(class_names, NAME_LETTERS)
    name_ticks(axis, [names[label] for label in order], first)
    for label in axis.get_ticklabels()[n_seen:]:
        label.set_fontweight("bold")
