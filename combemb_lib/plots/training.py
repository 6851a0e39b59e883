"""Training curves: each term of the loss, and the signs of collapse."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from combemb_lib.plots.style import PAGE, PALETTE, paper_style, plain, subplots

History = Sequence[Mapping[str, Any]]

_TITLES = {
    "meta": r"$L_\mathrm{meta}$",
    "similarity": r"$\alpha\,L_\mathrm{sim}$",
    "consistency": r"$\beta\,L_\mathrm{cons}$",
    "distinct_codes": "codes in a batch",
    "pair_threshold": "γ",
    "positive_share": "share of pairs above γ",
}
_FROM_ZERO = ("distinct_codes", "positive_share")
_POINTS = 60  # of a curve


@paper_style()
def plot_training(histories: History | Mapping[str, History]) -> Figure:
    """A panel for each quantity reported in the last stage of a model's `history_`, or of several, by name."""
    runs = histories if isinstance(histories, Mapping) else {"": histories}
    runs = {
        name: [row for row in history if row.get("stage") == history[-1].get("stage")] for name, history in runs.items()
    }
    reported = dict.fromkeys(key for rows in runs.values() for key in rows[-1])
    quantities = [key for key in reported if key not in ("stage", "step", "loss")] or ["loss"]
    width = min(PAGE, 2.2 * len(quantities))
    figure, axes = subplots(1, len(quantities), width, 1.55 + 0.2 * (len(runs) > 1), sharex=True, squeeze=False)
    lines = {}
    for ax, quantity in zip(axes[0], quantities, strict=True):
        for (name, rows), colour, line in zip(runs.items(), cycle(PALETTE), cycle(("-", "--", ":", "-."))):
            if quantity in rows[-1]:
                steps, values = (_thinned([row[key] for row in rows]) for key in ("step", quantity))
                (lines[plain(name)],) = ax.plot(steps, values, color=colour, linestyle=line)
        ax.set(title=_TITLES.get(quantity, plain(quantity.replace("_", " "))), xlabel="step")
        ax.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        if quantity in _FROM_ZERO:
            ax.set_ylim(0, 1.08 * ax.get_ylim()[1])
    axes[0, 0].set_xlim(left=0)
    if len(runs) > 1:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(runs), borderpad=0)
    return figure


def _thinned(values: Sequence[float]) -> list[float]:
    """Means of neighbouring values, so that a history of every step reads as clearly as the library's."""
    return [part.mean() for part in np.array_split(np.array(values), min(len(values), _POINTS))]
