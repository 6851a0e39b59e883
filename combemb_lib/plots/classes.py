"""Pictures with a row or a column for each class: the split, and a classifier's predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from combemb_lib.plots.matrices import FEW, heat_map, name_classes
from combemb_lib.plots.style import BLACK, BLUE, COLUMN, ORANGE, PAGE, PALE, axes_for, paper_style


@paper_style()
def plot_split(labels: np.ndarray, split: Any, class_names: Sequence[str], ax: Axes | None = None) -> Figure:
    """Stacked bars of each class's labelled, unlabelled and query images. Novel classes are hatched."""
    order = np.r_[split.seen, split.novel].astype(int)
    figure, ax = axes_for(ax, COLUMN if len(order) <= FEW else PAGE, 2.1)
    bottom, keys = np.zeros(len(order)), []
    for part, colour in (("labelled", BLUE), ("unlabelled", PALE), ("query", ORANGE)):
        counts = (labels[getattr(split, part), None] == order).sum(axis=0)
        bars = ax.bar(range(len(order)), counts, bottom=bottom, color=colour, edgecolor=BLACK, linewidth=0.3)
        for bar in bars[len(split.seen) :]:
            bar.set_hatch("////")
        bottom += counts
        keys.append(Rectangle((0, 0), 1, 1, facecolor=colour, edgecolor=BLACK, linewidth=0.3, label=part))
    name_classes(ax.xaxis, class_names, order, len(split.seen), first=0)
    ax.set(ylabel="images", xlabel="seen classes | novel classes", xlim=(-0.7, len(order) - 0.3))
    ax.legend(handles=keys, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0.1)
    return figure


@paper_style()
def plot_predictions(snapshot: Mapping[str, Any], ax: Axes | None = None) -> Figure:
    """A `prediction_snapshot`: for each true class, the percentage of its images given to each seen class."""
    seen, class_names = snapshot["seen"], snapshot["class_names"]
    order = np.r_[seen, snapshot["novel"]].astype(int)
    counts = snapshot["counts"][order]
    figure, ax = axes_for(ax, *((COLUMN, 2.9) if len(order) <= FEW else (PAGE, PAGE)))
    heat_map(ax, 100 * counts / counts.sum(axis=1, keepdims=True).clip(1), 100, "% of the class's images")
    name_classes(ax.yaxis, class_names, order, len(seen))
    name_classes(ax.xaxis, class_names, seen, len(seen))
    ax.set(xlabel="predicted class", ylabel="true class (novel in bold)")
    return figure
