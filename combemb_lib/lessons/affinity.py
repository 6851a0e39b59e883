"""Image-by-image similarity matrices, sorted by class."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from combemb_lib.plots.style import PAGE, paper_style, plain, subplots


@paper_style()
def plot_affinities(
    matrices: Mapping[str, np.ndarray], members: Sequence[np.ndarray], names: Sequence[str], n_seen: int
) -> Figure:
    """A panel for each (N, N) matrix, on its own scale. `members` lists the rows of each class, seen ones first."""
    order, ends = np.concatenate(members), np.cumsum([len(rows) for rows in members])
    middles, labels = ends - np.diff(ends, prepend=0) / 2 - 0.5, [plain(name) for name in names]
    side = PAGE / max(len(matrices), 3)
    figure, axes = subplots(1, len(matrices), side * len(matrices), side + 0.25, sharey=True, squeeze=False)
    for ax, (title, matrix) in zip(axes.flat, matrices.items(), strict=True):
        shown = matrix[np.ix_(order, order)]
        low, high = np.quantile(shown, [0.02, 0.98])
        ax.imshow(shown, cmap="cividis", vmin=low, vmax=high, interpolation="nearest")
        for rule in ax.axhline, ax.axvline:
            rule(ends[n_seen - 1] - 0.5, color="white", linewidth=0.8)
        ax.set_title(plain(title))
        ax.set_xticks([ends[n_seen - 1] / 2, (ends[n_seen - 1] + ends[-1]) / 2], ["seen", "novel"])
        ax.set_yticks(middles, labels)
        ax.tick_params(length=0)
    return figure
