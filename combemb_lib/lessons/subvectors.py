"""Small pictures for the equations: score tables, soft assignment, and what two of the losses ask for."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from combemb_lib.plots.style import BLACK, BLUE, GREY, PAGE, PALETTE, VERMILION, paper_style, plain, subplots


@paper_style()
def plot_scores(scores: np.ndarray, titles: Sequence[str]) -> Figure:
    """The (M, K) score table of each of a few images, with a dot on each set's winner."""
    figure, axes = subplots(1, len(scores), PAGE, 1.55, sharey=True, squeeze=False)
    for ax, table, title in zip(axes[0], scores, titles, strict=True):
        image = ax.imshow(table.T, vmin=-1, vmax=1, aspect="auto", interpolation="none")
        ax.plot(table.argmax(axis=1), "o", color=BLACK, markeredgecolor="white", markeredgewidth=0.4)
        ax.set(title=plain(title), xlabel="set $m$")
        ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
        ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes[0, 0].set_ylabel("meta-class $k$")
    figure.colorbar(image, ax=axes, label="score $s_{mk}$", ticks=[-1, 0, 1], aspect=10, pad=0.02)
    return figure


@paper_style()
def plot_soft_assignment(pieces: ArrayLike, prototypes: ArrayLike, embeddings: Mapping[float, ArrayLike]) -> Figure:
    """Where (N, 2) pieces go among (K, 2) prototypes, in a panel for each sharpness."""
    figure, axes = subplots(1, len(embeddings), PAGE, 2.2, squeeze=False)
    for ax, (sharpness, embedding) in zip(axes[0], embeddings.items(), strict=True):
        moves = np.stack([np.asarray(pieces), np.asarray(embedding)], axis=1)
        ax.add_collection(LineCollection(list(moves), colors=GREY, linewidths=0.3))
        keys = ax.plot(*moves[:, 0].T, "o", color=GREY, markerfacecolor="white", markersize=2.5, mew=0.5, label="$z$")
        keys += ax.plot(*moves[:, 1].T, "o", color=BLUE, markersize=2.5, label=r"$\pi(z)$", zorder=4)
        keys += ax.plot(*np.asarray(prototypes).T, "*", color=VERMILION, markersize=12, label="prototypes")
        ax.set(title=f"λ = {sharpness:g}", aspect="equal", xlim=(-1.12, 1.12), ylim=(-1.12, 1.12))
        ax.set_axis_off()
    figure.legend(handles=keys, loc="outside right center")
    return figure


@paper_style()
def plot_meta_loss(degrees: ArrayLike, curves: Mapping[float, ArrayLike]) -> Figure:
    """L_meta against a piece's angle from its own prototype, for each temperature."""
    figure, ax = subplots(height=1.8)
    for (temperature, values), colour, line in zip(curves.items(), cycle(PALETTE), cycle(("-", "--", ":"))):
        ax.plot(degrees, values, color=colour, linestyle=line, label=f"τ = {temperature:g}")
    ax.set(xlabel="degrees from the right prototype", ylabel=r"$L_\mathrm{meta}$", ylim=(-0.05, 2))
    ax.legend()
    return figure


@paper_style()
def plot_similarity_loss(softmax: np.ndarray, positives: np.ndarray) -> Figure:
    """One row of L_sim: its (B,) softmax over the batch, from the top, and the share that each positive should get."""
    figure, ax = subplots(height=1.8)
    order = np.argsort(-softmax)[: 40 + 2 * positives.sum()]
    for chosen, marker, colour, name in ((False, ".", GREY, "others"), (True, "o", VERMILION, "pseudo-positives")):
        ranks = np.flatnonzero(positives[order] == chosen)
        ax.plot(ranks, softmax[order][ranks], marker, color=colour, markersize=2.5, label=name)
    ax.axhline(1 / positives.sum(), color=BLACK, linestyle="--", linewidth=0.8, label="an even share")
    ax.set(xlabel="the nearest images of the batch", ylabel="softmax")
    ax.legend(loc="center right")
    return figure
