"""What every source loads into."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from combemb_lib.datasets.images import ImageFiles


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Inputs and their labels.

    inputs: (N, D) float32 features, (N, H, W, C) uint8 images, or `ImageFiles`.
    labels: (N,) int64 positions in `class_names`, -1 if unlabelled; or (N, classes) 0/1 flags, all 0 if unlabelled.
    is_train: (N,) bool, the source's own training part, if it marks one.
    skipped: the files that could not be used, each with the reason.
    root: the folder that was read, if the source was a folder of images.
    """

    inputs: np.ndarray | ImageFiles
    labels: np.ndarray
    class_names: list[str]
    name: str
    is_train: np.ndarray | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    root: Path | None = None

    @property
    def paths(self) -> np.ndarray | None:
        """(N,) absolute file names, or None when the inputs are not files."""
        return self.inputs.paths if isinstance(self.inputs, ImageFiles) else None

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        unlabelled = np.sum(self.labels < 0 if self.labels.ndim == 1 else ~self.labels.any(axis=1))
        skipped = f", {len(self.skipped):,} files skipped" if self.skipped else ""
        counts = f"{len(self.class_names)} classes, {unlabelled:,} unlabelled{skipped}"
        return f"<Dataset {self.name!r}: inputs {self.inputs.shape}, {counts}>"


def number_classes(names: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    """Turn one class name per row into (labels, sorted class names). An empty name is unlabelled."""
    names = list(names)
    class_names = sorted(set(names) - {""})
    ids = {name: position for position, name in enumerate(class_names)}
    return np.array([ids.get(name, -1) for name in names], np.int64), class_names
