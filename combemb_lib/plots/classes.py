"""Pictures with a row or a column for each class: the split, codewords, and their similarity (Figure 1)."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from combemb_lib.experiments.codewords import codeword_similarity, nearest_classes
from combemb_lib.plots.style import BLACK, BLUE, COLUMN, ORANGE, PAGE, PALE, axes_for, paper_style, plain

_FEW = 21  # classes that fit a column's width, and whose cells have room for a number
_NAMES_AN_INCH = 23  # beyond this, an axis goes without names


@paper_style()
def plot_split(labels: np.ndarray, split: Any, class_names: Sequence[str], ax: Axes | None = None) -> Figure:
    """Stacked bars of each class's labelled, unlabelled and query images. Novel classes are hatched."""
    order = np.r_[split.seen, split.novel].astype(int)
    figure, ax = axes_for(ax, COLUMN if len(order) <= _FEW else PAGE, 2.1)
    bottom, keys = np.zeros(len(order)), []
    for part, colour in (("labelled", BLUE), ("unlabelled", PALE), ("query", ORANGE)):
        counts = (labels[getattr(split, part), None] == order).sum(axis=0)
        bars = ax.bar(range(len(order)), counts, bottom=bottom, color=colour, edgecolor=BLACK, linewidth=0.3)
        for bar in bars[len(split.seen) :]:
            bar.set_hatch("////")
        bottom += counts
        keys.append(Rectangle((0, 0), 1, 1, facecolor=colour, edgecolor=BLACK, linewidth=0.3, label=part))
    _name_classes(ax.xaxis, class_names, order, len(split.seen))
    ax.set(ylabel="images", xlabel="seen classes | novel classes", xlim=(-0.7, len(order) - 0.3))
    ax.legend(handles=keys, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0.1)
    return figure


@paper_style()
def plot_predictions(snapshot: Mapping[str, Any], ax: Axes | None = None) -> Figure:
    """A `prediction_snapshot`: for each true class, the percentage of its images given to each seen class."""
    seen, class_names = snapshot["seen"], snapshot["class_names"]
    order = np.r_[seen, snapshot["novel"]].astype(int)
    counts = snapshot["counts"][order]
    figure, ax = axes_for(ax, *((COLUMN, 2.9) if len(order) <= _FEW else (PAGE, PAGE)))
    _heat_map(ax, 100 * counts / counts.sum(axis=1, keepdims=True).clip(1), 100, "% of the class's images")
    _name_classes(ax.yaxis, class_names, order, len(seen))
    _name_classes(ax.xaxis, class_names, seen, len(seen))
    ax.set(xlabel="predicted class", ylabel="true class (novel in bold)")
    return figure


@paper_style()
def plot_codewords(
    codewords: np.ndarray, class_names: Sequence[str], novel: Sequence[int] = (), ax: Axes | None = None
) -> Figure:
    """(C, M) digits, with a row for each class. In a column, classes of one shade form a meta-class."""
    order = _seen_first(len(codewords), novel)
    digits, few = codewords[order], len(order) <= _FEW
    height = 0.5 + (0.17 * len(order) if few else min(0.065 * len(order), 7))
    figure, ax = axes_for(ax, COLUMN if digits.shape[1] <= 24 else PAGE, height)
    _heat_map(ax, digits, max(digits.max(), 1))
    _name_classes(ax.yaxis, class_names, order, len(order) - len(novel))
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 4, 10]))
    ax.set(xlabel="meta-class set", ylabel="class")
    return figure


@paper_style()
def plot_codeword_similarity(
    codewords: np.ndarray,
    class_names: Sequence[str],
    novel: Sequence[int] = (),
    brightest: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Figure 1: how many digits the (C, M) codewords of two classes share.

    Red boxes mark the two nearest classes in each novel row. A dotted box ties with the second nearest.
    `brightest` is the top of the colour scale, by default the largest count.
    """
    order = _seen_first(len(codewords), novel)
    similarity, n_seen, few = codeword_similarity(codewords[order]), len(order) - len(novel), len(order) <= _FEW
    figure, ax = axes_for(ax, *((COLUMN, 2.8) if few else (PAGE, 6.3)))
    hidden_diagonal = np.where(np.eye(len(order), dtype=bool), np.nan, similarity)
    top = brightest or max(np.nanmax(hidden_diagonal), 1)
    _heat_map(ax, hidden_diagonal, top, f"shared digits, of {codewords.shape[1]}")
    thickness = 1.2 if few else 0.6
    box: dict[str, Any] = {"fill": False, "edgecolor": "red", "linewidth": thickness, "zorder": 4, "clip_on": False}
    box["path_effects"] = [withStroke(linewidth=1.9 * thickness, foreground="white")]  # shows in greyscale too
    for row in range(n_seen, len(order)):
        for columns, line in zip(nearest_classes(similarity, row), ("-", (0, (1, 1))), strict=True):
            for column in columns:
                ax.add_patch(Rectangle((column - 0.42, row - 0.42), 0.84, 0.84, linestyle=line, **box))
    for axis in (ax.xaxis, ax.yaxis):
        _name_classes(axis, class_names, order, n_seen)
    return figure


def _seen_first(n_classes: int, novel: Sequence[int]) -> np.ndarray:
    return np.argsort(np.isin(np.arange(n_classes), novel), kind="stable")


def _heat_map(ax: Axes, values: np.ndarray, top: float, scale: str = "") -> None:
    """Shade from 0 to `top`, leaving NaN blank, with the numbers written in when they fit."""
    shades = mpl.colormaps["cividis"].with_extremes(bad="white")
    image = ax.imshow(values, cmap=shades, vmin=0, vmax=top, aspect="auto", interpolation="none")
    ax.spines[:].set_visible(False)
    if len(values) <= _FEW and values.shape[1] <= 48:
        for row, column in np.argwhere(~np.isnan(values)):
            value = values[row, column]
            ink = BLACK if value > top / 2 else "white"
            ax.text(column, row, f"{value:.0f}", color=ink, ha="center", va="center_baseline", size=6)
    if scale:
        ticks, slenderness = MaxNLocator(6, integer=True), 30 if len(values) <= _FEW else 60
        bar = ax.figure.colorbar(image, ax=ax, label=scale, ticks=ticks, aspect=slenderness, pad=0.02)
        bar.ax.tick_params(labelsize=7, width=0.6, length=2)


def _name_classes(axis: Axis, class_names: Sequence[str], order: np.ndarray, n_seen: int) -> None:
    """Name the classes along an axis, novel ones in bold behind a rule."""
    ax, across = axis.axes, axis is axis.axes.xaxis
    if n_seen < len(order):
        rule = ax.axvline if across else ax.axhline
        rule(n_seen - 0.5, color=BLACK, linewidth=0.8, path_effects=[withStroke(linewidth=2, foreground="white")])
    inches = (ax.bbox.width if across else ax.bbox.height) / ax.figure.dpi
    names = [plain(class_names[label], 20) for label in order] if len(order) <= _NAMES_AN_INCH * inches else []
    turned = across and max(map(len, names), default=0) > (2 if len(order) <= _FEW else 0)
    axis.set_ticks(range(len(names)), names, size=7 if len(order) <= _FEW else 4.5, rotation=90 * turned)
    axis.set_tick_params(length=0)
    for label in axis.get_ticklabels()[n_seen:]:
        label.set_fontweight("bold")
