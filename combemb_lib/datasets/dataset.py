"""What every source loads into."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from combemb_lib.datasets.images import ImageFiles
from combemb_lib.datasets.inputs import is_labelled
from combemb_lib.datasets.names import LabelWarning


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Inputs and their labels.

    inputs: (N, D) float32 features, (N, H, W, C) uint8 images, or `ImageFiles`.
    labels: (N,) int64 positions in `class_names`, -1 if unlabelled; or (N, classes) 0/1 flags, all 0 if unlabelled.
    is_train: (N,) bool, the source's own training part, if it marks one.
    skipped: the files that could not be used, each with the reason.
    root: the folder that was read, if the source was a folder of images.
    source_images: the images that feature `inputs` were computed from, if they are known. Read them as `pictures`.
    """

    inputs: np.ndarray | ImageFiles
    labels: np.ndarray
    class_names: list[str]
    name: str
    is_train: np.ndarray | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    root: Path | None = None
    source_images: np.ndarray | ImageFiles | None = None

    def __post_init__(self) -> None:
        for what, column in (("labels", self.labels), ("is_train", self.is_train), ("pictures", self.source_images)):
            if column is not None and len(column) != len(self.inputs):
                raise ValueError(f"{self.name} has {len(self.inputs)} inputs but {len(column)} {what}. Give one each.")

    @property
    def pictures(self) -> np.ndarray | ImageFiles | None:
        """(N, H, W, C) uint8 images that show the rows, or None for bare features."""
        return self.inputs if self.inputs.ndim == 4 else self.source_images

    @property
    def paths(self) -> np.ndarray | None:
        """(N,) absolute file names, or None when the pictures are not files."""
        return self.pictures.paths if isinstance(self.pictures, ImageFiles) else None

    def subset(self, rows: Any) -> "Dataset":
        """These rows (numbers, a mask or a slice) of everything that has rows. Classes keep their ids."""
        rows = np.atleast_1d(np.arange(len(self))[rows])
        columns = {name: getattr(self, name) for name in ("inputs", "labels", "is_train", "source_images")}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})

    def with_features(self, features: np.ndarray) -> "Dataset":
        """The same rows with (N, D) `features` as their inputs. The pictures stay."""
        return replace(self, inputs=features, source_images=self.pictures)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        unlabelled = np.sum(~is_labelled(self.labels))
        skipped = f", {len(self.skipped):,} files skipped" if self.skipped else ""
        counts = f"{len(self.class_names)} classes, {unlabelled:,} unlabelled{skipped}"
        return f"<Dataset {self.name!r}: inputs {self.inputs.shape}, {counts}>"


def warn_if_all_labelled(data: Dataset) -> None:
    """For work that needs unlabelled rows: the pile probably has a name that was taken for a class."""
    if data.labels.ndim == 1 and is_labelled(data.labels).all():
        largest = data.class_names[np.bincount(data.labels).argmax()]
        warnings.warn(
            f"Nothing in {data.name} is unlabelled. If a class, such as the largest, {largest!r}, is really the pile "
            "to be sorted, call its folder `unlabelled`, or empty its cells in the sheet.",
            LabelWarning,
            stacklevel=2,
        )
