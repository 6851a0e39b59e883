"""Pictures of a clustering: which classes went where, what each cluster holds, and how far to trust it."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

from combemb_lib.discovery import Clusters
from combemb_lib.experiments.headings import heading
from combemb_lib.plots.images import plot_contact_sheet
from combemb_lib.plots.style import BLUE, COLUMN, GREY, PAGE, PALETTE, VERMILION, axes_for, paper_style, plain, subplots

NAMED_CLASSES = 20  # with more, names would not be legible
FEWEST_IN_A_BAND = 10


@paper_style()
def plot_confusions(
    counts: Mapping[str, np.ndarray], class_names: Sequence[str], seen: Sequence[int] | np.ndarray
) -> Figure:
    """A panel for each title's (classes, clusters) count of images. Columns follow the joint matching.

    Seen classes come first, before a rule. Surplus clusters stand at the right.
    """
    across = min(len(counts), 4)
    down, width = -(-len(counts) // across), PAGE if across > 1 else COLUMN
    figure, axes = subplots(down, across, width, 0.3 + down * (width - 0.9) / across * 1.12, sharey=True, squeeze=False)
    for ax, (title, matrix) in zip(axes.flat, counts.items(), strict=False):
        present = np.flatnonzero(matrix.sum(1))
        order = present[np.argsort(~np.isin(present, seen), kind="stable")]
        matrix = np.pad(matrix[order], ((0, 0), (0, max(len(order) - matrix.shape[1], 0))))
        matched = linear_sum_assignment(matrix, maximize=True)[1]
        matrix = np.hstack([matrix[:, matched], np.delete(matrix, matched, axis=1)])
        picture = ax.imshow(matrix / matrix.sum(1, keepdims=True), vmin=0, vmax=1, aspect="auto", interpolation="none")
        for rule in ax.axhline, ax.axvline:
            rule(np.isin(order, seen).sum() - 0.5, color="white", linewidth=0.8)
        ax.set(title=f"{plain(title, 26)}: {np.trace(matrix) / matrix.sum():.2f}", xticks=[], yticks=[])
    if len(order) <= NAMED_CLASSES:
        axes[0, 0].set_yticks(range(len(order)), [plain(class_names[each], 14) for each in order])
    for ax in axes.flat[len(counts) :]:
        ax.set_visible(False)
    figure.supxlabel("Cluster, in the order of its matched class")
    figure.supylabel("Class (novel below the rule)")
    figure.colorbar(picture, ax=axes, label="Share of the class", fraction=0.03, pad=0.02).ax.tick_params(labelsize=7)
    return figure


def plot_new_clusters(inputs: Any, clusters: Clusters, per_row: int = 16, most: int = 8) -> Figure:
    """A row for each of the `most` largest new clusters, evenly sampled from its most confident image to its least."""
    sizes = np.bincount(clusters.groups, minlength=clusters.n_classes) * clusters.is_novel_cluster
    shown = [cluster for cluster in np.argsort(-sizes, kind="stable")[:most] if sizes[cluster]]
    if not shown:
        raise ValueError("There is no new cluster to draw: every image went to a seen class.")
    rows = []
    for cluster in shown:
        members = np.flatnonzero(clusters.groups == cluster)
        places = np.linspace(0, len(members) - 1, min(per_row, len(members))).round().astype(int)
        rows.append(members[np.argsort(-clusters.confidence[members], kind="stable")[places]])
    titles = [f"cluster {cluster} ({sizes[cluster]:,})" for cluster in shown]
    return plot_contact_sheet(
        inputs, rows, titles, [[f"{sure:.2f}" for sure in clusters.confidence[row]] for row in rows]
    )


@paper_style()
def plot_confidence(
    confidence: np.ndarray, correct: np.ndarray, of_novel_class: np.ndarray, ax: Axes | None = None
) -> Figure:
    """The accuracy among the most confident images, against the share of them kept. All three arrays are (N,)."""
    figure, ax = axes_for(ax, COLUMN, 1.9)
    for name, rows, colour, line in ("seen", ~of_novel_class, BLUE, "--"), ("novel", of_novel_class, VERMILION, "-"):
        hits = correct[rows][np.argsort(-confidence[rows], kind="stable")]
        kept = np.arange(1, len(hits) + 1)
        ax.plot(kept / max(len(hits), 1), hits.cumsum() / kept, line, color=colour, label=f"{name} classes")
    ax.set(xlabel="Share of images kept, most confident first", ylabel="Accuracy", xlim=(0, 1))
    ax.legend()
    return figure


@paper_style()
def plot_reliability(counts: Mapping[str, np.ndarray], ax: Axes | None = None) -> Figure:
    """Accuracy against confidence, a line for each name's `reliability` counts. Below the diagonal is overconfident.

    Bands with fewer than ten answers are left out.
    """
    figure, ax = axes_for(ax, COLUMN, 2.6)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    for (name, bands), colour, marker in zip(counts.items(), cycle(PALETTE), cycle("os^Dv")):
        number, confidence, right = np.asarray(bands)[:, np.asarray(bands)[0] >= FEWEST_IN_A_BAND]
        label = plain(heading("dataset", str(name)))
        ax.plot(confidence / number, right / number, color=colour, marker=marker, markersize=3, label=label)
    ax.set(xlabel="Confidence", ylabel="Share that are right", xlim=(0, 1.02), ylim=(0, 1.02))
    ax.legend(loc="lower right")
    return figure
