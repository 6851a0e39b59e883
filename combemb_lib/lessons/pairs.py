"""Which pairs of a batch count as pseudo-positives, and how often they are right."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from combemb_lib.lessons.analysis import pair_quality
from combemb_lib.plots.style import BLACK, BLUE, ORANGE, PAGE, PALE, paper_style, subplots

_VERDICTS = {"neither": "white", "missed": PALE, "chosen, wrong": ORANGE, "chosen, right": "#003F63"}


@paper_style()
def plot_pairs(similarity: np.ndarray, labels: np.ndarray, is_novel: np.ndarray, threshold: float) -> Figure:
    """The mask `similarity >= threshold`, sorted by true class, beside its precision and recall at every threshold.

    similarity: (B, B) cosines. labels: (B,) true classes. is_novel: (B,) bool.
    """
    figure, (left, right) = subplots(1, 2, PAGE, 2.5)
    figure.set_layout_engine("none")  # fixed places redraw fast enough for a slider
    left.set_position((0.02, 0.09, 0.33, 0.88))
    right.set_position((0.59, 0.15, 0.39, 0.81))

    order, n_seen = np.lexsort((labels, is_novel)), np.count_nonzero(~is_novel)
    verdicts = 2 * (similarity >= threshold) + (labels[:, None] == labels)
    shades = ListedColormap(list(_VERDICTS.values()))
    left.imshow(verdicts[np.ix_(order, order)], cmap=shades, vmin=0, vmax=3, interpolation="none")
    left.axhline(n_seen - 0.5, color=BLACK, linewidth=0.6)
    left.axvline(n_seen - 0.5, color=BLACK, linewidth=0.6)
    left.set(xticks=[], yticks=[], xlabel="images by true class: seen | novel")
    left.spines[:].set_visible(True)
    keys = [Patch(color=colour, label=name) for name, colour in _VERDICTS.items()][:0:-1]
    left.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)

    thresholds = np.linspace(0, 1, 101)
    precision, recall = pair_quality(similarity, labels, thresholds)
    right.plot(thresholds, precision, color=BLUE, label="chosen pairs that are right")
    right.plot(thresholds, recall, color=BLACK, linestyle="--", label="true pairs that are chosen")
    right.axvline(threshold, color=ORANGE)
    right.set(xlabel="threshold γ", ylabel="share", xlim=(0, 1), ylim=(0, 1.03))
    right.legend(loc="lower center")
    return figure
