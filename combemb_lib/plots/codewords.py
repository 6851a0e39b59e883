"""Each class's codeword, and how alike the codewords are (the supplement's Figure 1)."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from combemb_lib.checks import check_choice
from combemb_lib.datasets import class_ids
from combemb_lib.experiments.codewords import codeword_similarity, likeness_order, nearest_classes
from combemb_lib.plots.layout import short_names
from combemb_lib.plots.matrices import FEW, MOST_NAMES, NAME_LETTERS, heat_map, name_classes
from combemb_lib.plots.style import COLUMN, PAGE, axes_for, paper_style


@paper_style()
def plot_codewords(
    codewords: np.ndarray,
    class_names: Sequence[str],
    novel: Sequence[int] = (),
    ax: Axes | None = None,
    *,
    classes: Iterable[int | str] = (),
    order: str = "given",
) -> Figure:
    """(C, M) subcodes, with a row for each class. In a column, classes of one shade form a meta-class.

    classes, order: as in `plot_codeword_similarity`.
    """
    shown = _arranged(codewords, class_names, novel, classes, order)
    subcodes, n_sets = codewords[shown], codewords.shape[1]
    height = 0.5 + (0.15 * len(shown) if len(shown) <= FEW else min(0.09 * len(shown), 5.5))
    figure, ax = axes_for(ax, COLUMN if n_sets <= 24 else PAGE, height)
    heat_map(ax, subcodes, max(subcodes.max(), 1))
    name_classes(ax.yaxis, class_names, shown, _count_seen(shown, novel))
    numbered = np.arange(0, n_sets, -(-n_sets // 12))
    ax.set_xticks(numbered + 0.5, map(str, numbered))
    ax.set(xlabel="meta-class set", ylabel="class")
    return figure


@paper_style()
def plot_codeword_similarity(
    codewords: np.ndarray,
    class_names: Sequence[str],
    novel: Sequence[int] = (),
    brightest: int | None = None,
    ax: Axes | None = None,
    *,
    classes: Iterable[int | str] = (),
    rows: str = "auto",
    order: str = "likeness",
) -> Figure:
    """Figure 1: how many subcodes the (C, M) codewords of two classes share.

    Red boxes mark each novel class's two nearest, among all classes. A dotted box ties with the second nearest.

    brightest: the top of the colour scale, by default the largest count.
    classes: the names or ids to show; by default all.
    rows: "all", or "novel" for the novel rows alone, against their nearest classes if there are too many to name.
        "auto" is "novel" beyond 40 classes.
    order: "likeness" puts similar classes side by side; "given" keeps their order. Seen classes come first.
    """
    check_choice("rows", rows, ("auto", "all", "novel"))
    similarity = codeword_similarity(codewords)
    down = across = _arranged(codewords, class_names, novel, classes, order)
    nearest = {row: nearest_classes(similarity, row) for row in down if row in novel}
    if rows == "novel" and not nearest:
        raise ValueError("None of the classes shown is novel, so there are no novel rows to draw.")
    if rows == "novel" or (rows == "auto" and nearest and len(down) > 40):
        down = np.array(list(nearest))
        across = across if len(across) <= MOST_NAMES else _nearest_columns(across, nearest)

    counts = np.where(down[:, None] == across, np.nan, similarity[down][:, across])
    names = short_names(class_names, NAME_LETTERS)
    figure, ax = axes_for(ax, *_size(len(down), len(across), max(len(names[label]) for label in across)))
    top = brightest or np.nanmax(counts, initial=1)
    heat_map(ax, counts, top, f"shared subcodes, of {codewords.shape[1]}", numbers=len(across) <= 48)
    _box_nearest(ax, down, across, nearest, 1.0 if len(across) <= FEW else 0.7)
    name_classes(ax.yaxis, class_names, down, _count_seen(down, novel))
    name_classes(ax.xaxis, class_names, across, _count_seen(across, novel))
    if len(down) < len(across) < len(codewords):
        ax.set_xlabel(f"{len(across)} of {len(codewords)} classes (novel ones in bold)")
    return figure


def _arranged(
    codewords: np.ndarray, class_names: Sequence[str], novel: Sequence[int], classes: Iterable[int | str], order: str
) -> np.ndarray:
    """The ids of the classes to show, in their order."""
    check_choice("order", order, ("likeness", "given"))
    chosen = np.array(list(dict.fromkeys(class_ids(class_names, classes))) or range(len(codewords)))
    if order == "likeness":
        chosen = chosen[likeness_order(codewords[chosen])]
    return chosen[np.argsort(np.isin(chosen, novel), kind="stable")]


def _size(n_rows: int, n_columns: int, name_length: int) -> tuple[float, float]:
    """Inches across and down: a column if the cells fit one, and cells that are about square."""
    names = 0.15 + 0.045 * name_length if n_columns <= MOST_NAMES else 0.2
    beside = names + 0.5  # with the colour bar
    width = COLUMN if (COLUMN - beside) / n_columns >= 0.105 else PAGE
    cell = min((width - beside) / n_columns, 0.22)
    return width, names + 0.15 + n_rows * (max(cell, 0.09) if n_rows <= MOST_NAMES else cell)


def _count_seen(shown: np.ndarray, novel: Sequence[int]) -> int:
    return int(np.isin(shown, novel, invert=True).sum())


def _nearest_columns(columns: np.ndarray, nearest: dict[int, tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """As many of `columns` as can be named: every row's nearest class, and then the second nearest."""
    by_rank = np.array([two for two, _ in nearest.values()]).T.ravel()
    wanted = list(dict.fromkeys(by_rank[np.isin(by_rank, columns)]))[:MOST_NAMES]
    return columns[np.isin(columns, wanted)] if wanted else columns


def _box_nearest(
    ax: Axes, down: np.ndarray, across: np.ndarray, nearest: dict[int, tuple[np.ndarray, np.ndarray]], thickness: float
) -> None:
    outline = [withStroke(linewidth=1.8 * thickness, foreground="white")]  # shows in greyscale too
    look: dict[str, Any] = {"facecolor": "none", "edgecolor": "red", "path_effects": outline, "clip_on": False}
    for kind, line in enumerate(("-", (0, (1, 1)))):
        boxes = [
            Rectangle((x + 0.08, y + 0.08), 0.84, 0.84)
            for y, row in enumerate(down)
            for x in np.flatnonzero(np.isin(across, nearest[row][kind] if row in nearest else ()))
        ]
        ax.add_collection(
            PatchCollection(boxes, linestyle=line, linewidth=thickness, zorder=2.5, **look), autolim=False
        )
