"""One look for every figure: print widths, fonts, colours, and saving as PDF and PNG."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.rcsetup import cycler
from PIL import Image

from combemb_lib.storage import StrPath, atomic_path

COLUMN, PAGE = 3.25, 6.875  # inches

# The Okabe-Ito palette, and two greys.
VERMILION, BLUE, GREEN, ORANGE, SKY, PURPLE, YELLOW = (
    "#D55E00", "#0072B2", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#F0E442",
)  # fmt: skip
BLACK, GREY, PALE = "#000000", "#777777", "#DDDDDD"
PALETTE = (VERMILION, BLUE, GREEN, ORANGE, SKY, PURPLE, YELLOW)
SEEN_COLOURS = (BLUE, GREEN, PURPLE, SKY, GREY, "#332288", "#999933", "#882255", "#117733", "#44AA99", "#8C510A", BLACK)
NOVEL_COLOURS = (VERMILION, YELLOW, ORANGE, "#B2182B", "#FF9DA7")

_PREVIEW_DPI = 200
_FONTS = ["STIXGeneral", "DejaVu Sans"]  # both ship with Matplotlib; the second fills in missing letters
_SETTINGS: dict[Any, Any] = {
    "pdf.fonttype": 42,  # TrueType
    "ps.fonttype": 42,
    "font.family": _FONTS,
    "mathtext.fontset": "stix",
    "text.usetex": False,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.labelsize": 8,
    "figure.titlesize": 8,
    "figure.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "axes.linewidth": 0.6,
    "hatch.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "image.cmap": "cividis",
    "figure.facecolor": "white",
    "savefig.bbox": "standard",  # a tight box would change the width
}


@contextmanager
def paper_style() -> Iterator[None]:
    """The style, for a block (`with paper_style():`) or a whole function (`@paper_style()`)."""
    with mpl.rc_context(_SETTINGS):
        yield


class PaperFigure(Figure):
    """A figure that pyplot does not hold, so it needs no closing. A notebook shows it as a cell's last value."""

    note = ""  # how the results were made; `save_figure` keeps it with the figure

    def _repr_png_(self) -> bytes:
        return png_bytes(self)


@paper_style()
def png_bytes(figure: Figure) -> bytes:
    """The figure as a PNG at screen resolution."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", metadata={"Software": None})
    return picture.getvalue()


@paper_style()
def subplots(
    rows: int = 1, columns: int = 1, width: float = COLUMN, height: float = 2.2, **options: Any
) -> tuple[Figure, Any]:
    """Like `pyplot.subplots`, at a final size in inches."""
    figure = PaperFigure(figsize=(width, height), dpi=150, layout="constrained")
    axes = figure.subplots(rows, columns, **options)
    for ax in figure.axes:
        tidy_ticks(ax)
    return figure, axes


def tidy_ticks(ax: Axes) -> None:
    """Ticks are made when they are drawn, which may be outside the style."""
    ax.tick_params(labelsize=7, labelfontfamily=_FONTS, width=0.6, length=2.5, pad=2)


def noted(figure: Figure, note: str) -> Figure:
    """`figure`, with the `note` that `save_figure` will keep."""
    figure.note = note  # type: ignore[attr-defined]
    return figure


def axes_for(ax: Axes | None, width: float = COLUMN, height: float = 2.2) -> tuple[Figure, Axes]:
    """The figure and axes to draw on: those of `ax`, or new ones of the given size."""
    if ax is None:
        return subplots(width=width, height=height)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure, ax


def plain(text: object, limit: int = 40) -> str:
    """A user's text, such as a class name, on one line of at most `limit` letters and never read as maths."""
    line = " ".join(str(text).split())
    return (line if len(line) <= limit else line[: limit - 1] + "…").replace("$", r"\$")


def class_style(colour: Any, novel: bool, size: float = 6) -> dict[str, Any]:
    """Keywords for `ax.scatter`: small muted circles for a seen class, dark-edged triangles for a novel one."""
    if novel:
        edge = min(0.06 * size, 0.3)  # a fixed width would blacken small markers
        return {"color": colour, "marker": "^", "s": 2.2 * size, "edgecolors": BLACK, "linewidths": edge, "zorder": 3}
    return {"color": colour, "marker": "o", "s": size, "alpha": 0.45, "linewidths": 0, "zorder": 2}


def name_class(ax: Axes, place: Any, name: str, novel: bool) -> None:
    """Write a class's name on top of its points, in bold if it is novel."""
    text = ax.text(place[0], place[1], plain(name, 18), ha="center", va="center", size=7, zorder=5, in_layout=False)
    text.set(path_effects=[withStroke(linewidth=1.8, foreground="white")], weight="bold" if novel else "normal")


@paper_style()
def save_figure(figure: Figure, path: StrPath, note: str | None = None) -> Figure:
    """Write `path`.pdf and a `path`.png preview, with the same bytes on a rerun. Returns the figure.

    note: how the results were made; by default the one that the plot function left. The preview prints it, the PDF
        holds it among its properties, and `path`.txt has it ready for a caption.
    """
    note = getattr(figure, "note", "") if note is None else note
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # constrained layout would move a little on every draw
    with atomic_path(f"{path}.pdf") as scratch:
        properties = {"CreationDate": None, "Creator": None, "Producer": None, "Subject": note or None}
        figure.savefig(scratch, format="pdf", dpi=300, metadata=properties)
    preview = np.vstack([_pixels(figure), *([_pixels(_note_strip(note, figure.get_figwidth()))] if note else [])])
    with atomic_path(f"{path}.png") as scratch:
        Image.fromarray(preview).save(scratch, "png", dpi=(_PREVIEW_DPI, _PREVIEW_DPI))
    if note:
        with atomic_path(f"{path}.txt") as scratch:
            scratch.write_bytes(f"{note}\n".encode())
    return figure


def _note_strip(note: str, width: float) -> Figure:
    lines = [plain(line, len(line)) for line in textwrap.wrap(note, int(26 * width))]
    strip = Figure((width, 0.06 + 0.105 * len(lines)))
    strip.text(0.05 / width, 0.5, "\n".join(lines), size=5.5, color="#555555", va="center")
    return strip


def _pixels(figure: Figure) -> np.ndarray:
    """(H, W, 3) uint8."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=_PREVIEW_DPI, pil_kwargs={"compress_level": 0})
    return np.asarray(Image.open(picture).convert("RGB"))
