"""A toy problem in the plane, and the regions into which a few classifiers cut it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from combemb_lib.plots.style import BLACK, NOVEL_COLOURS, SEEN_COLOURS, axes_for, class_style, name_class, paper_style

_REACH = 4.2  # the picture spans this far from the origin


def toy_classes(n_seen: int = 3, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2) points and (N,) labels: `n_seen` classes on a circle, then two novel ones further out between them."""
    turns = np.r_[np.arange(n_seen), 0.43, n_seen - 1.43] / n_seen
    radii = np.r_[np.full(n_seen, 2.0), 3.2, 3.2]
    centres = radii[:, None] * np.c_[np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)]
    labels = np.repeat(np.arange(len(centres)), 30)
    return centres[labels] + np.random.default_rng(seed).normal(scale=0.19, size=(len(labels), 2)), labels


def toy_codes(classifiers: Sequence[Any], points: np.ndarray) -> np.ndarray:
    """(N, M) answers of M fitted classifiers. Points with the same row lie in the same region."""
    return np.stack([classifier.predict(points) for classifier in classifiers], axis=1).astype(int)


@paper_style()
def plot_partition(
    points: np.ndarray, labels: np.ndarray, n_seen: int, classifiers: Sequence[Any], ax: Axes | None = None
) -> Figure:
    """Shade each region with the seen class that lives there, leave the others white, and write each class's code."""
    figure, ax = axes_for(ax, 2.8, 2.9)
    line = np.linspace(-_REACH, _REACH, 160)
    grid = np.stack(np.meshgrid(line, line), axis=-1)
    centres = np.array([points[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    answers, codes = toy_codes(classifiers, grid.reshape(-1, 2)), toy_codes(classifiers, centres)

    shading = np.ones((len(answers), 3))
    for label, (centre, code) in enumerate(zip(centres, codes, strict=True)):
        novel = label >= n_seen
        colour = NOVEL_COLOURS[label - n_seen] if novel else SEEN_COLOURS[label % len(SEEN_COLOURS)]
        if not novel:
            shading[(answers == code).all(axis=1)] *= 0.8 + 0.2 * np.array(to_rgb(colour))
        ax.scatter(*points[labels == label].T, **class_style(colour, novel, size=7))
        name = f"{chr(ord('A') + label)}: {''.join(map(str, code))}"
        name_class(ax, centre + (0, 0.85), name, novel)
    ax.imshow(shading.reshape(*grid.shape[:2], 3), extent=(-_REACH, _REACH, -_REACH, _REACH), origin="lower")
    for classifier in classifiers:
        scores = classifier.decision_function(grid.reshape(-1, 2)).reshape(*grid.shape[:2], -1)
        if scores.shape[-1] > 1:  # a class's border is where its score leads the best other by nothing
            scores = scores - np.stack([np.delete(scores, k, -1).max(-1) for k in range(scores.shape[-1])], -1)
        for margin in np.moveaxis(scores, -1, 0):
            ax.contour(line, line, margin, levels=[0], colors=BLACK, linewidths=0.6)
    regions = len(set(map(tuple, answers.tolist())))
    ax.set(
        xticks=[], yticks=[], title=f"{len(classifiers)} classifier{'s' * (len(classifiers) > 1)}, {regions} regions"
    )
    ax.spines[:].set_visible(True)
    return figure
