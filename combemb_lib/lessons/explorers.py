"""Sliders and menus around the lessons' plots. Each is given finished results, so that it answers at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ipywidgets import Dropdown, FloatSlider, IntSlider
from matplotlib.figure import Figure

from combemb_lib.datasets import Dataset, Split
from combemb_lib.lessons.analysis import neighbour_labels, pair_quality
from combemb_lib.lessons.meta_sets import plot_meta_set
from combemb_lib.lessons.pairs import plot_pairs
from combemb_lib.lessons.toy import plot_partition, toy_codes
from combemb_lib.plots.tsne import plot_tsne
from combemb_lib.widgets.view import Explorer


def partition_explorer(points: np.ndarray, labels: np.ndarray, n_seen: int, classifiers: Sequence[Any]) -> Explorer:
    """The toy plane, cut by the first M of `classifiers`."""

    def draw(count: int) -> tuple[Figure, str]:
        codes, novel = toy_codes(classifiers[:count], points), labels >= n_seen
        swallowed = (codes[novel, None] == codes[~novel]).all(axis=-1).any(axis=-1).mean()
        text = f"With M = {count}, {swallowed:.0%} of the novel points share a region with a seen class."
        return plot_partition(points, labels, n_seen, classifiers[:count]), text

    slider = IntSlider(1, 1, len(classifiers), description="M", continuous_update=False)
    return Explorer("partition-explorer", draw, count=slider)


def meta_class_explorer(sets: Mapping[str, np.ndarray], data: Dataset, split: Split) -> Explorer:
    """Step through the (M, S) meta-class sets of each named construction."""

    def draw(construction: str, position: int) -> tuple[Figure, str]:
        groups = sets[construction][position]
        names = np.array(data.class_names)[split.seen]
        text = " | ".join(", ".join(names[groups == group]) for group in np.unique(groups))
        return plot_meta_set(groups, data, split), f"{construction}, set {position}: {text}"

    return Explorer(
        "meta-class-explorer",
        draw,
        construction=Dropdown(options=list(sets), description="made by"),
        position=IntSlider(0, 0, min(map(len, sets.values())) - 1, description="set", continuous_update=False),
    )


def pair_explorer(
    similarities: Mapping[str, np.ndarray], labels: np.ndarray, is_novel: np.ndarray, threshold: float
) -> Explorer:
    """Pseudo-positives at any threshold, for each named (B, B) matrix of cosines."""

    def draw(space: str, gamma: float) -> tuple[Figure, str]:
        (precision,), (recall,) = pair_quality(similarities[space], labels, np.array([gamma]))
        verdict = f"{precision:.0%} of the chosen pairs are right, and {recall:.0%} of the true pairs are chosen"
        text = f"{space}, γ = {gamma:.2f}: {'no pair is chosen' if np.isnan(precision) else verdict}."
        return plot_pairs(similarities[space], labels, is_novel, gamma), text

    return Explorer(
        "pair-explorer",
        draw,
        space=Dropdown(options=list(similarities), description="cosine of"),
        gamma=FloatSlider(threshold, min=0, max=1, step=0.01, description="γ", continuous_update=False),
    )


def tsne_explorer(snapshot: Mapping[str, Any]) -> Explorer:
    """One map of a `tsne_snapshot`, with one class picked out and its neighbours on the map counted."""
    labels, names = np.asarray(snapshot["labels"]), snapshot["class_names"]
    neighbours = {title: neighbour_labels(points, labels) for title, points in snapshot["coordinates"].items()}

    def draw(title: str, label: int) -> tuple[Figure, str]:
        around = neighbours[title][labels == label]
        shares = np.bincount(around.ravel()) / around.size
        commonest = [other for other in np.argsort(-shares)[:3] if shares[other] >= 0.005]
        text = ", ".join(f"{shares[other]:.0%} {names[other]}" for other in commonest)
        return plot_tsne(snapshot, title, label), f"{title}: the neighbours of {names[label]} on the map are {text}."

    kinds = [(kind, label) for kind in ("novel", "seen") for label in snapshot[kind] if label in labels]
    return Explorer(
        "tsne-explorer",
        draw,
        title=Dropdown(options=list(neighbours), description="method"),
        label=Dropdown(
            options=[(f"{names[label]} ({kind})", int(label)) for kind, label in kinds], description="class"
        ),
    )
