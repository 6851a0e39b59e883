"""What meta-class sets group."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from combemb_lib.datasets import Dataset, Split
from combemb_lib.experiments.codewords import codeword_similarity
from combemb_lib.lessons.analysis import examples, pair_cosines
from combemb_lib.plots.codewords import plot_codeword_similarity
from combemb_lib.plots.images import plot_contact_sheet
from combemb_lib.plots.style import PAGE, paper_style, subplots

_SHOWN = 12  # classes of one meta-class


def plot_meta_set(groups: np.ndarray, data: Dataset, split: Split) -> Figure:
    """A row for each meta-class, with one labelled image of each class in it. groups: (S,), over `split.seen`."""
    members = [split.seen[groups == group] for group in range(groups.max() + 1)]
    rows = [np.concatenate(examples(data.labels, split.labelled, classes[:_SHOWN])) for classes in members]
    titles = [f"meta-class {group}" + f" ({len(each)})" * (len(each) > _SHOWN) for group, each in enumerate(members)]
    captions = [[data.class_names[label] for label in data.labels[row]] for row in rows]
    return plot_contact_sheet(data, rows, titles, captions, min(0.7 + 0.62 * max(map(len, rows)), PAGE))


@paper_style()
def plot_set_agreement(constructions: Mapping[str, np.ndarray], embeddings: np.ndarray, names: Sequence[str]) -> Figure:
    """For each named (M, S) table of sets, the subcodes that two classes share, and how that follows `embeddings`."""
    figure, axes = subplots(1, len(constructions), PAGE, 3, squeeze=False)
    for ax, (title, sets) in zip(axes[0], constructions.items(), strict=True):
        plot_codeword_similarity(sets.T, names, brightest=len(sets), ax=ax, order="given")
        shared = codeword_similarity(sets.T)[np.triu_indices(len(names), 1)]
        correlation = f"{np.corrcoef(shared, pair_cosines(embeddings))[0, 1]:+.2f}" if shared.std() else "undefined"
        ax.set_title(f"{title}: correlation {correlation}")
    return figure
