"""Contact sheets and search results. A row that has no picture is drawn as a tile with its class name."""

import math
import textwrap
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from PIL import Image

from combemb_lib.datasets import Dataset
from combemb_lib.plots.style import BLUE, PAGE, PALE, VERMILION, axes_for, paper_style, plain

_GAP = 1 / 8  # between tiles, as a share of a tile's side
_LINE = 0.12  # inches, for a line of small text
_TICK = Path([(-1, 0), (-0.3, -0.75), (1, 0.85)])


def pictures_of(data: Dataset) -> Any:
    """What to draw for each row, indexed like `data.inputs`: its picture or, if there are none, its class name."""
    if data.pictures is not None:
        return data.pictures
    if data.labels.ndim == 1:
        return np.array([*data.class_names, "unlabelled"], object)[data.labels]
    names = np.array(data.class_names)
    return np.array([", ".join(names[flags > 0]) or "unlabelled" for flags in data.labels], object)


def thumbnail(item: Any, side: int = 64) -> np.ndarray:
    """One (H, W, C) uint8 image as (side, side, 3) uint8. A class name gives a pale tint of its own."""
    if (name := _stand_in(item)) is not None:
        hue = zlib.crc32(name.encode()) / 2**32
        return np.full((side, side, 3), 255 * hsv_to_rgb((hue, 0.14, 0.96))).astype(np.uint8)
    item = np.asarray(item)
    picture = Image.fromarray(item[..., 0] if item.shape[-1] == 1 else item).convert("RGB")
    resampling = Image.Resampling.NEAREST if max(picture.size) <= side else Image.Resampling.BILINEAR
    return np.asarray(picture.resize((side, side), resampling))


@paper_style()
def plot_contact_sheet(
    pictures: Any,
    rows: Sequence[Sequence[int] | np.ndarray] | np.ndarray,
    titles: Sequence[str] | None = None,
    captions: Sequence[Sequence[str]] | np.ndarray | None = None,
    width: float = PAGE,
    ax: Axes | None = None,
) -> Figure:
    """Draw `pictures[i]` for each i of each row, with a title left of each row and a caption under each tile.

    pictures: a `Dataset`, or what `pictures_of` gives. Rows may differ in length.
    """
    pictures = pictures_of(pictures) if isinstance(pictures, Dataset) else pictures
    return _draw_sheet([[pictures[int(i)] for i in row] for row in rows], titles, captions, width, ax)[0]


@paper_style()
def plot_retrieval(
    queries: Any,
    database: Any,
    ids: np.ndarray,
    relevant: np.ndarray | None = None,
    titles: Sequence[str] | None = None,
    captions: Sequence[Sequence[str]] | np.ndarray | None = None,
    width: float = PAGE,
    ax: Axes | None = None,
) -> Figure:
    """One row for each query: the query, then `database[ids]`, best first.

    queries, database: images, or rows of `pictures_of(data)`.
    ids: (Q, k) as `Index.search` returns them. relevant: (Q, k) bool, drawn as ticks and crosses.
    titles: one for each query. captions: (Q, k), such as the results' class names.
    """
    return _draw_results(queries, database, ids, relevant, titles, captions, width, ax)[0]


@paper_style()
def plot_digit_agreement(
    query: Any,
    results: Any,
    agreement: np.ndarray,
    meanings: Sequence[str],
    relevant: np.ndarray | None = None,
    captions: Sequence[str] | None = None,
) -> Figure:
    """One query and its k results, above a row for each subcode with a dot where a result shares the query's.

    agreement: (k, M) bool. meanings: a text for each subcode. relevant: (k,) bool.
    """
    ids = np.arange(len(results))[None]
    verdicts, names = None if relevant is None else relevant[None], None if captions is None else [captions]
    figure, ax, heights = _draw_results([query], results, ids, verdicts, None, names, PAGE, None, meanings)
    places = (np.arange(len(results) + 1) * (1 + _GAP) + 0.5)[:, None] + np.zeros(len(meanings))
    shared, heights = np.vstack([np.ones(len(meanings), bool), agreement]), np.broadcast_to(heights, places.shape)
    ax.hlines(heights[0], 0.1, places.max() + 0.4, color=PALE, linewidth=0.5, zorder=1)
    ax.plot(places[shared], heights[shared], "o", color=BLUE, markersize=4)
    ax.plot(places[~shared], heights[~shared], "x", color=VERMILION, markersize=3.5)
    return figure


def _draw_results(
    queries: Any,
    database: Any,
    ids: np.ndarray,
    relevant: np.ndarray | None,
    titles: Sequence[str] | None,
    captions: Sequence[Sequence[str]] | np.ndarray | None,
    width: float,
    ax: Axes | None,
    footer: Sequence[str] = (),
) -> tuple[Figure, Axes, np.ndarray]:
    """Also returns the height of each line of the footer."""
    items = [[queries[row], *(database[int(i)] for i in found)] for row, found in enumerate(ids)]
    captions = None if captions is None else [["", *row] for row in captions]
    figure, ax, tops = _draw_sheet(items, titles, captions, width, ax, ("query", "results, best first"), footer)
    ax.axvline(1 + _GAP / 2, color="black", linewidth=0.6)
    for verdict, colour, marker in () if relevant is None else ((True, BLUE, _TICK), (False, VERMILION, "x")):
        row, rank = np.nonzero(np.asarray(relevant) == verdict)
        left, top = (rank + 1) * (1 + _GAP), tops[row]
        frames = [Rectangle(corner, 1, 1) for corner in zip(left, top, strict=True)]
        ax.add_collection(PatchCollection(frames, facecolor="none", edgecolor=colour, linewidth=1.1), autolim=False)
        fill, ink = ("white", colour) if verdict else (colour, "white")  # light and dark badges differ in greyscale
        ax.plot(left + 0.88, top + 0.88, "o", markersize=7, mfc=fill, mec=colour, mew=0.6)
        ax.plot(left + 0.88, top + 0.88, ls="", marker=marker, markersize=3.6, mfc="none", mec=ink, mew=1)
    return figure, ax, tops[len(items) :]


def _draw_sheet(
    items: list[list[Any]],
    titles: Sequence[str] | None,
    captions: Sequence[Sequence[str]] | np.ndarray | None,
    width: float,
    ax: Axes | None,
    headings: Sequence[str] = (),
    footer: Sequence[str] = (),
) -> tuple[Figure, Axes, np.ndarray]:
    """Paste all tiles into one picture, which draws far faster than an axes each.

    A tile is one unit wide. Also returns the top of each row, then the middle of each line of `footer`.
    """
    if not any(items):
        raise ValueError("There is nothing to draw: give at least one image.")
    columns = max(map(len, items))
    titles = [] if titles is None else [plain(title, 28) for title in titles]
    footer = [plain(line) for line in footer]
    margin = 0.08 + 0.05 * max(map(len, titles + footer), default=0)  # inches
    inches = min((width - margin) / (columns * (1 + _GAP)), 0.8)  # a tile's side
    side = 8 * math.ceil(inches * 150 / 8)
    step_x = round(side * (1 + _GAP))
    step_y = step_x + (0 if captions is None else round(_LINE / inches * side))
    sheet = np.full((len(items) * step_y, columns * step_x, 3), 255, np.uint8)
    for row, tiles in enumerate(items):
        for column, item in enumerate(tiles):
            sheet[row * step_y :, column * step_x :][:side, :side] = thumbnail(item, side)

    row_height, header = step_y / side, 0.17 / inches if headings else _GAP
    tops = np.arange(len(items)) * row_height
    lines = len(items) * row_height + (np.arange(len(footer)) + 0.5) * _LINE / inches
    bottom = len(items) * row_height + len(footer) * _LINE / inches
    own_figure = ax is None
    figure, ax = axes_for(ax, width, (bottom + header) * inches)
    if own_figure:  # the sizes are known, and working out a layout would take longer than drawing
        figure.set_layout_engine("none")
        ax.set_position((0, 0, 1, 1))
    ax.imshow(sheet, extent=(0, sheet.shape[1] / side, sheet.shape[0] / side, 0), interpolation="none")
    ax.set(xlim=(-margin / inches, (width - margin) / inches), ylim=(bottom, -header))
    ax.set_axis_off()
    for column, heading in enumerate(headings):
        ax.text(column * (1 + _GAP), -0.05 / inches, heading, style="italic")
    for y, title in (*zip(tops + 0.5, titles, strict=False), *zip(lines, footer, strict=True)):
        ax.text(-0.05 / inches, y, title, ha="right", va="center", fontsize=7)
    letters = max(4, int(inches * 24))
    for row, names in enumerate([] if captions is None else captions):
        for column, name in enumerate(names):
            x, y = column * (1 + _GAP) + 0.5, row * row_height + 1 + 0.03 / inches
            if name != _stand_in(items[row][column]):
                ax.text(x, y, plain(name, letters), ha="center", va="top", fontsize=6)
    for row, tiles in enumerate(items):
        for column, name in enumerate(map(_stand_in, tiles)):
            if name is not None:
                x, y = column * (1 + _GAP) + 0.5, row * row_height + 0.45
                ax.text(x, y, _wrapped(name, inches), ha="center", va="center", fontsize=5.5)
    return figure, ax, np.r_[tops, lines]


def _stand_in(item: Any) -> str | None:
    """The text that a tile shows for want of a picture."""
    if isinstance(item, str):
        return item
    return "feature vector" if np.ndim(item) == 1 else None


def _wrapped(name: str, inches: float) -> str:
    """`name` on as many lines as a tile of that side has room for."""
    letters, room = max(4, int(inches * 27)), max(1, int(inches / 0.1))
    lines = textwrap.wrap(name.replace("_", " "), letters)
    if len(lines) > room:  # similar classes mostly differ at the end
        lines = [*lines[: room - 1], f"…{lines[-1]}"]
    return "\n".join(map(plain, lines))
