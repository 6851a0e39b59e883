"""t-SNE maps, coloured by true class (the supplement's Figure 4)."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from combemb_lib.datasets import class_ids
from combemb_lib.plots.layout import legend_below, panel_rows, short_names
from combemb_lib.plots.names_on_points import NamesOnPoints
from combemb_lib.plots.style import (
    BLACK,
    COLUMN,
    GREY,
    NOVEL_COLOURS,
    PAGE,
    PALE,
    SEEN_COLOURS,
    class_style,
    noted,
    paper_style,
    plain,
    subplots,
)

Snapshot = Mapping[str, Any]
Classes = int | str | Iterable[int | str] | None
_NAMED = 20  # the most classes that a panel names. Of more, it colours the novel ones alone and numbers them


@paper_style()
def plot_tsne(snapshot: Snapshot, title: str, highlight: Classes = None, ax: Axes | None = None) -> Figure:
    """One map of a `tsne_snapshot`. Seen classes are circles, and novel ones triangles with names in bold.

    highlight: the names or ids of the classes to colour and name; all others turn grey.
    """
    if ax is None:
        return plot_tsne_panels({**snapshot, "coordinates": {title: snapshot["coordinates"][title]}}, highlight)
    colours = _coloured_classes(snapshot, highlight)
    names = short_names(snapshot["class_names"], 22)
    _draw_map(ax, snapshot, title, colours, {label: names[label] for label in colours})
    return ax.get_figure(root=True)  # type: ignore[return-value]


@paper_style()
def plot_tsne_panels(snapshot: Snapshot, highlight: Classes = None) -> Figure:
    """Figure 4: every map of a `tsne_snapshot`, which all show the same images. `highlight` is as in `plot_tsne`.

    Beyond 20 classes, the novel ones are numbered on the maps and named in a key.
    """
    titles = list(snapshot["coordinates"])
    across = max(map(len, panel_rows([(title,) for title in titles])))
    down, width = -(-len(titles) // across), PAGE if across > 1 else COLUMN
    figure, axes = subplots(down, across, width, down * (width / across + 0.15), squeeze=False)
    figure.set_layout_engine("compressed")  # or square panels push their titles against the edge
    colours = _coloured_classes(snapshot, highlight)
    is_crowded = len(colours) > (_NAMED if len(snapshot["class_names"]) <= _NAMED else _NAMED // 2)
    names = short_names(snapshot["class_names"], 34 if is_crowded or len(colours) <= 5 else 22)
    texts = {label: str(number) if is_crowded else names[label] for number, label in enumerate(colours, 1)}
    for ax, title in zip(axes.flat, titles, strict=False):
        _draw_map(ax, snapshot, title, colours, texts)
    for ax in axes.flat[len(titles) :]:
        ax.remove()

    is_novel = {label: label in snapshot["novel"] for label in colours}
    if is_crowded or highlight is not None:
        numbered = {label: f"{texts[label]} " * is_crowded + names[label] for label in colours}
        keys = {numbered[label]: _key(colours[label], is_novel[label]) for label in colours}
    else:
        keys = {f"{'novel' if novel else 'seen'} class": _key(GREY, novel) for novel in sorted(set(is_novel.values()))}
    if not np.isin(snapshot["labels"], list(colours)).all():
        keys["seen classes" if highlight is None else "other classes"] = _key(PALE, False)
    legend_below(figure, list(keys.values()), list(keys), handletextpad=0.2, handlelength=1, fontsize=7 - is_crowded)
    summary = f"t-SNE of the same {len(snapshot['labels']):,} unlabelled images, coloured by their true class."
    return noted(figure, f"{summary} {snapshot.get('note', '')}".strip())


def _coloured_classes(snapshot: Snapshot, highlight: Classes) -> dict[int, Any]:
    """The colour of each class that stands out, novel ones first."""
    novel, seen = ([int(label) for label in snapshot[kind]] for kind in ("novel", "seen"))
    if highlight is not None:
        chosen = [highlight] if isinstance(highlight, str | Integral) else highlight
        ids = list(dict.fromkeys(class_ids(snapshot["class_names"], chosen)))  # type: ignore[arg-type]
        return dict(zip(ids, _palette(len(ids), (NOVEL_COLOURS[0], *SEEN_COLOURS[:4], NOVEL_COLOURS[2])), strict=True))
    colours = dict(zip(novel, _palette(len(novel), NOVEL_COLOURS), strict=True))
    if len(novel) + len(seen) <= _NAMED:
        colours |= dict(zip(seen, _palette(len(seen), SEEN_COLOURS), strict=True))
    return {label: colour for label, colour in colours.items() if label in snapshot["labels"]}


def _palette(count: int, first_choice: tuple[str, ...]) -> np.ndarray:
    """(count, 4) colours. Beyond `first_choice`, hues a golden angle apart, so that classes in a row differ."""
    if count <= len(first_choice):
        return to_rgba_array(first_choice)[:count]
    hues = np.argsort(np.argsort(np.arange(count) * 0.618 % 1))
    return to_rgba_array(sns.husl_palette(count, s=0.95, l=0.62))[hues]


def _draw_map(ax: Axes, snapshot: Snapshot, title: str, colours: dict[int, Any], texts: dict[int, str]) -> None:
    points, labels = np.asarray(snapshot["coordinates"][title]), np.asarray(snapshot["labels"])
    size = float(np.clip(4000 / len(labels), 2, 8))
    is_coloured, is_novel = np.isin(labels, list(colours)), np.isin(labels, snapshot["novel"])
    coloured_size = max(size, 5) if is_coloured.sum() < 200 else size  # a few among many must stand out
    for novel in False, True:
        shown = is_coloured & (is_novel == novel)
        faces = np.reshape([colours[label] for label in labels[shown]], (-1, 4))
        ax.scatter(*points[shown].T, **class_style(faces, novel, coloured_size), rasterized=True)
    rest = points[~is_coloured]
    ax.scatter(rest[:, 0], rest[:, 1], size, color=to_rgba(GREY, 0.25), linewidths=0, rasterized=True)
    names = NamesOnPoints(ax, points[is_coloured])
    type_size = 7 if len(texts) <= 10 else 6
    for label, text in texts.items():
        if label in labels:
            names.add(text, _densest(points[labels == label]), type_size, bold=label in snapshot["novel"])
    ax.set(title=plain(title), xticks=[], yticks=[], box_aspect=1)
    ax.margins(0.08)
    ax.spines[:].set(visible=True, color=PALE)


def _key(colour: Any, novel: bool) -> Line2D:
    edge = {"mec": BLACK, "mew": 0.3} if novel else {"mew": 0}
    return Line2D([], [], linestyle="", marker="^" if novel else "o", color=colour, markersize=4, **edge)


def _densest(points: np.ndarray) -> np.ndarray:
    """The point with the closest neighbours. The mean of a class in two pieces would lie in neither."""
    distances, _ = KDTree(points).query(points, k=[len(points) // 2 + 1])
    return points[distances.argmin()]
