"""Searches and groups, marked with the hidden labels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from combemb_lib.datasets import Dataset
from combemb_lib.lessons.analysis import examples
from combemb_lib.plots.images import pictures_of, plot_contact_sheet, plot_retrieval


def plot_searches(data: Dataset, queries: np.ndarray, results: np.ndarray) -> Figure:
    """The first query of each of a few classes. queries: (Q,) rows of `data`. results: (Q, k) the rows found."""
    labels, names, pictures = data.labels[queries], np.array([*data.class_names, "?"]), pictures_of(data)
    asked = np.unique(labels, return_index=True)[1][:4]
    found, titles = data.labels[results[asked]], [f"novel: {name}" for name in names[labels[asked]]]
    relevant = found == labels[asked, None]
    return plot_retrieval(pictures[queries[asked]], pictures, results[asked], relevant, titles, names[found])


def plot_groups(data: Dataset, rows: np.ndarray, groups: np.ndarray, shown: Sequence[int]) -> Figure | None:
    """A random sample of each of the first few groups in `shown`, if there are any. groups: one for each of `rows`."""
    if not len(shown):
        return None
    order, names = np.random.default_rng(0).permutation(len(rows)), np.array([*data.class_names, "?"])
    samples = [rows[members] for members in examples(groups, order, np.array(shown[:6]), count=11)]
    titles = [f"group {group}" for group in shown[:6]]
    return plot_contact_sheet(data, samples, titles, [names[data.labels[sample]] for sample in samples])
