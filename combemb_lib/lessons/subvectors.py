"""Small pictures for the equations: score tables and soft assignment."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from combemb_lib.lessons.workbench import Trial
from combemb_lib.plots.style import BLACK, BLUE, GREY, PAGE, VERMILION, paper_style, plain, subplots


@paper_style()
def plot_score_tables(trial: Trial) -> Figure:
    """The (M, K) score table of a seen and of a novel unlabelled image, with a dot on each set's winner."""
    bench = trial.bench
    kinds = {"seen": bench.split.seen, "novel": bench.split.novel}
    rows = {kind: np.isin(bench.truth, classes).argmax() for kind, classes in kinds.items()}
    titles = [f"{kind}: {bench.data.class_names[bench.truth[row]]}" for kind, row in rows.items()]
    scores = trial.head(bench.unlabelled[list(rows.values())])[1].detach().numpy()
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
def plot_soft_assignment(
    score: Callable[..., Tensor], embed: Callable[..., Tensor], sharpnesses: Sequence[float]
) -> Figure:
    """Where `score(z, t)` and `embed(s, t, sharpness)` send subvectors on a circle, in a panel for each sharpness."""
    subvectors, prototypes = _on_circle(torch.arange(48) / 48), _on_circle(torch.tensor([0.05, 0.3, 0.52, 0.8]))
    scores = score(subvectors[:, None], prototypes[None])
    figure, axes = subplots(1, len(sharpnesses), PAGE, 2.2, squeeze=False)
    for ax, sharpness in zip(axes[0], sharpnesses, strict=True):
        moves = torch.stack([subvectors, embed(scores, prototypes[None], sharpness)], dim=1).numpy()
        ax.add_collection(LineCollection(list(moves), colors=GREY, linewidths=0.3))
        keys = ax.plot(*moves[:, 0].T, "o", color=GREY, markerfacecolor="white", markersize=2.5, mew=0.5, label="$z$")
        keys += ax.plot(*moves[:, 1].T, "o", color=BLUE, markersize=2.5, label=r"$\pi(z)$", zorder=4)
        keys += ax.plot(*prototypes.numpy().T, "*", color=VERMILION, markersize=12, label="prototypes")
        ax.set(title=f"λ = {sharpness:g}", aspect="equal", xlim=(-1.12, 1.12), ylim=(-1.12, 1.12))
        ax.set_axis_off()
    figure.legend(handles=keys, loc="outside right center")
    return figure


def _on_circle(turns: Tensor) -> Tensor:
    return torch.stack([torch.cos(2 * torch.pi * turns), torch.sin(2 * torch.pi * turns)], dim=1)
