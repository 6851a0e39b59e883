"""Image-by-image similarity matrices, sorted by class."""

import warnings
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from combemb_lib.lessons.analysis import examples
from combemb_lib.lessons.workbench import Trial, Workbench
from combemb_lib.plots.style import PAGE, paper_style, plain, subplots


@paper_style()
def plot_class_blocks(matrices: Mapping[str, np.ndarray], truth: np.ndarray, bench: Workbench) -> Figure:
    """A panel for each (N, N) matrix, on its own scale, over a few rows of a few classes. truth: (N,) their classes."""
    seen, novel = np.intersect1d(bench.split.seen, truth)[:12], np.intersect1d(bench.split.novel, truth)[:4]
    members = examples(truth, np.arange(len(truth)), np.r_[seen, novel], count=12)
    order, ends = np.concatenate(members), np.cumsum([len(rows) for rows in members])
    middles, rule_at = ends - np.diff(ends, prepend=0) / 2 - 0.5, ends[len(seen) - 1] - 0.5
    side = PAGE / max(len(matrices), 3)
    figure, axes = subplots(1, len(matrices), side * len(matrices), side + 0.25, sharey=True, squeeze=False)
    for ax, (title, matrix) in zip(axes.flat, matrices.items(), strict=True):
        shown = matrix[np.ix_(order, order)]
        low, high = np.quantile(shown, [0.02, 0.98])
        ax.imshow(shown, cmap="cividis", vmin=low, vmax=high, interpolation="nearest")
        for rule in ax.axhline, ax.axvline:
            rule(rule_at, color="white", linewidth=0.8)
        ax.set_title(plain(title))
        ax.set_xticks([rule_at / 2, (rule_at + ends[-1]) / 2], ["seen", "novel"])
        ax.set_yticks(middles, [plain(bench.data.class_names[label], 20) for label in (*seen, *novel)], size=6)
        ax.tick_params(length=0)
    return figure


def plot_trials(trials: Mapping[str, Trial]) -> Figure:
    """The cosines of pi under each trial's head, among the same unlabelled images."""
    bench = max(trials.values(), key=lambda trial: trial.finished).bench
    if stale := [name for name, trial in trials.items() if not trial.bench.has_database_of(bench)]:
        warnings.warn(f"Left out, as the data, split or seed has changed since: {', '.join(stale)}.", stacklevel=2)
    cosines = {name: trial.cosines(count=1000) for name, trial in trials.items() if name not in stale}
    _, truth, _ = next(iter(cosines.values()))
    return plot_class_blocks({name: matrices["π"] for name, (matrices, _, _) in cosines.items()}, truth, bench)
