"""What one meta-class set groups."""

import numpy as np
from matplotlib.figure import Figure

from combemb_lib.datasets import Dataset, Split
from combemb_lib.lessons.analysis import examples
from combemb_lib.plots.images import plot_contact_sheet
from combemb_lib.plots.style import PAGE

_SHOWN = 12  # classes of one meta-class


def plot_meta_set(groups: np.ndarray, data: Dataset, split: Split) -> Figure:
    """A row for each meta-class, with one labelled image of each class in it. groups: (S,), over `split.seen`."""
    members = [split.seen[groups == group] for group in range(groups.max() + 1)]
    rows = [np.concatenate(examples(data.labels, split.labelled, classes[:_SHOWN])) for classes in members]
    titles = [f"meta-class {group}" + f" ({len(each)})" * (len(each) > _SHOWN) for group, each in enumerate(members)]
    captions = [[data.class_names[label] for label in data.labels[row]] for row in rows]
    return plot_contact_sheet(data.inputs, rows, titles, captions, min(0.7 + 0.48 * max(map(len, rows)), PAGE))
