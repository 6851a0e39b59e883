"""t-SNE maps, coloured by true class (Figure 4)."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from combemb_lib.plots import style
from combemb_lib.plots.style import COLUMN, PAGE, PALE, axes_for, class_style, paper_style, plain, subplots

_NAMED = 25  # with more classes than this, only the novel ones are named
_OFFSETS = np.array([(0, 0.065), (0, -0.065), (0, 0), (0, -0.12), (0, 0.12)])  # on top, a name hides a small island


@paper_style()
def plot_tsne(snapshot: Mapping[str, Any], title: str, highlight: int | None = None, ax: Axes | None = None) -> Figure:
    """One map of a `tsne_snapshot`. Seen classes are circles and novel ones triangles; `highlight` greys all others."""
    figure, ax = axes_for(ax, COLUMN, COLUMN)
    points, labels = np.asarray(snapshot["coordinates"][title]), np.asarray(snapshot["labels"])
    size = float(np.clip(4000 / len(labels), 2, 10))
    n_classes = len(snapshot["seen"]) + len(snapshot["novel"])
    named = []
    for novel, palette in ((False, style.SEEN_COLOURS), (True, style.NOVEL_COLOURS)):
        classes = snapshot["novel" if novel else "seen"]
        colours = np.zeros((len(snapshot["class_names"]), 4))
        colours[classes] = _colours(palette, len(classes))
        shown = np.isin(labels, classes)
        if highlight is not None:
            ax.scatter(points[shown, 0], points[shown, 1], s=size, color=PALE, linewidths=0, rasterized=True)
            shown &= labels == highlight
        ax.scatter(*points[shown].T, **class_style(colours[labels[shown]], novel, size), rasterized=True)
        if novel or n_classes <= _NAMED or highlight is not None:
            named += [(label, novel) for label in np.unique(labels[shown])]

    span, taken = np.ptp(points, axis=0).max(), np.empty((0, 2))
    for label, novel in reversed(named):  # novel classes have first choice of place
        places = _densest(points[labels == label]) + span * _OFFSETS
        is_free = (np.abs(places[:, None] - taken) > span * np.array([0.2, 0.055])).any(axis=2).all(axis=1)
        for place in places[is_free][:1]:  # in a crowd, no name is better than one on the wrong points
            taken = np.vstack([taken, place])
            style.name_class(ax, place, snapshot["class_names"][label], novel)
    ax.set(title=plain(title), xticks=[], yticks=[], box_aspect=1)
    ax.margins(0.12)
    ax.spines[:].set(visible=True, color=PALE)
    return figure


@paper_style()
def plot_tsne_panels(snapshot: Mapping[str, Any]) -> Figure:
    """Figure 4: every map of a `tsne_snapshot`, side by side. They show the same images."""
    titles = list(snapshot["coordinates"])
    width = PAGE if len(titles) > 1 else COLUMN
    figure, axes = subplots(1, len(titles), width, width / len(titles) + 0.35, squeeze=False)
    for ax, title in zip(axes[0], titles, strict=True):
        plot_tsne(snapshot, title, ax=ax)
    keys = [
        axes[0, 0].scatter([], [], label=name, **class_style(colour, novel, 10))
        for name, colour, novel in (("seen classes", style.BLUE, False), ("novel classes", style.VERMILION, True))
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, borderpad=0, handletextpad=0)
    return figure


def _colours(palette: Sequence[str], count: int) -> np.ndarray:
    """(count, 4) colours: the palette's own while they last, else a blend through it."""
    if count <= len(palette):
        return mpl.colors.to_rgba_array(palette)[:count]
    return mpl.colors.LinearSegmentedColormap.from_list("", palette)(np.linspace(0, 1, count))


def _densest(points: np.ndarray) -> np.ndarray:
    """The point with the closest neighbours. The mean of a class in two pieces would lie in neither."""
    distances, _ = KDTree(points).query(points, k=[len(points) // 2 + 1])
    return points[distances.argmin()]
