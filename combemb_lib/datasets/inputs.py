"""The one check of X and y, for `fit` and `load_dataset` alike."""

from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from xxhash import xxh3_128_hexdigest

from combemb_lib.datasets.decoding import PHOTO_SHAPE, stack_pictures
from combemb_lib.datasets.images import ImageFiles, as_image_files
from combemb_lib.datasets.names import NameRule

Inputs = np.ndarray | ImageFiles

OVERSHOOT = 0.2  # how far bicubic resizing carries pixels past 0 and 1
_FORMS = "X must be (N, D) features, (N, H, W, C) images with 1 or 3 channels, Pillow images or image files"


def check_inputs(X: Any, shape: tuple[int, ...] | None = None) -> Inputs:
    """Return (N, D) float32 features or (N, H, W, C) uint8 images. Image files stay on disk.

    shape: that of one row in an earlier fit. If it is an image's, files and Pillow images are resized to it.
    """
    image_shape = tuple(shape) if shape is not None and len(shape) == 3 else None
    if isinstance(X, ImageFiles) and len(X):
        return as_image_files(X, image_shape or X.image_shape)
    if isinstance(X, str | PathLike | Image.Image):
        X = [X]
    elif isinstance(X, Iterator):  # such as Path.glob's
        X = list(X)
    if isinstance(X, list | tuple) and X and all(isinstance(item, Image.Image) for item in X):
        return stack_pictures(X, image_shape)
    try:
        array = _as_array(X)
    except ValueError as error:
        raise ValueError(f"{_FORMS}, but its rows differ in shape. Resize them, or pass file paths.") from error
    if array.shape[1:] in ((), (1,)) and array.ndim and array.size and isinstance(array.flat[0], str | PathLike):
        return as_image_files(_check_paths(array.ravel().tolist()), image_shape or PHOTO_SHAPE)
    if array.ndim == 0 and not hasattr(X, "shape"):
        raise TypeError(f"{_FORMS}, not a {type(X).__name__}.")
    if array.ndim <= 2:
        return _check_features(X, array)
    return _check_images(array[None] if array.shape == image_shape else array)


def check_labels(y: Any, n_rows: int, rule: NameRule | None = None) -> tuple[np.ndarray, list[str] | None]:
    """Return int64 labels, (N,) with -1 for unlabelled or (N, C) flags, and the class names if y is text.

    Whole numbers stay as they are. -1, None and NaN mean unlabelled, and so does the text that `rule` says.
    """
    if y is None:
        return np.full(n_rows, -1), None
    labels = _as_array(y, object if isinstance(y, list | tuple) else None)
    if labels.ndim not in (1, 2) or len(labels) != n_rows:
        raise ValueError(f"y must hold one label for each of X's {n_rows} rows, but its shape is {labels.shape}.")
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if labels.dtype.kind in "OUST":
        import pandas as pd

        labels = labels.astype(object)
        labels[pd.isna(labels)] = -1
        if labels.ndim == 1 and any(isinstance(label, str | bytes) for label in labels):
            return (rule or NameRule()).number(map(_as_name, labels))
        if labels.ndim == 1 and any(isinstance(label, list | tuple | set | np.ndarray) for label in labels):
            raise ValueError("y holds lists. Give several labels a row as 0/1 flags, as MultiLabelBinarizer makes.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in "buif":
        raise ValueError(f"y must be (N,) whole numbers or names, or (N, C) 0/1 flags, not {labels.dtype}.")
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), -1, labels)
    if labels.ndim == 2:
        labels = np.where((labels == -1).all(axis=1, keepdims=True), 0, labels)
        if not np.isin(labels, (0, 1)).all():
            raise ValueError("A two-dimensional y is multi-label and must hold only 0 and 1.")
    with np.errstate(invalid="ignore"):
        ids = labels.astype(np.int64)
    if len(wrong := labels[(ids != labels) | (ids < -1)]):
        raise ValueError(f"y holds {wrong[0]}. Labels are whole numbers from 0, or text; -1 marks an unlabelled row.")
    return ids, None


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the S seen classes, sorted, and labels that index them: (N,) with -1, or (N, S) 0/1 if multi-label."""
    labels, names = check_labels(y, n_rows)
    if names is not None:
        return np.array(names, str), labels
    if labels.ndim == 2:
        classes = np.flatnonzero(labels.any(axis=0))
        return classes, labels[:, classes].astype(np.float32)
    classes = np.unique(labels[labels >= 0])
    return classes, np.where(labels >= 0, np.searchsorted(classes, labels), -1)


def is_labelled(labels: np.ndarray) -> np.ndarray:
    """(N,) bool, for single- or multi-label `labels`."""
    return labels >= 0 if labels.ndim == 1 else labels.sum(1) > 0


def content_keys(inputs: Inputs) -> list[str]:
    """A hash of each row's bytes, or of each file's."""
    return inputs.keys if isinstance(inputs, ImageFiles) else [xxh3_128_hexdigest(row.tobytes()) for row in inputs]


def count_shared_items(inputs: Inputs, query: ArrayLike, database: ArrayLike) -> int:
    """How many of the rows `query` have a byte-identical copy among the rows `database`. Such copies flatter scores."""
    keys = np.array(content_keys(inputs), object)
    stored = set(keys[np.asarray(database, np.int64)])
    return sum(key in stored for key in keys[np.asarray(query, np.int64)])


def _as_array(values: Any, dtype: Any = None) -> np.ndarray:
    if hasattr(values, "detach"):  # a torch tensor, on any device; NumPy has no bfloat16
        values = values.detach().cpu()
        values = (values.float() if values.is_floating_point() else values).numpy()
    return np.asarray(values, dtype)


def _as_name(label: Any) -> str:
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return label.decode() if isinstance(label, bytes) else str(label)


def _check_paths(paths: list[Any]) -> list[Any]:
    for row, path in enumerate(paths):
        if not isinstance(path, str | PathLike):
            raise ValueError(f"X is a list of files, but row {row} holds {path!r}. Remove it.")
    return paths


def _check_features(X: Any, array: np.ndarray) -> np.ndarray:
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "buif":
        from sklearn.utils import check_array

        # It converts objects, and names what is wrong with sparse, complex, empty or one-dimensional input.
        if hasattr(X, "to_numpy") and array.dtype == object:
            array = X.to_numpy(object, na_value=np.nan)
        array = check_array(array if array.ndim else X, ensure_all_finite=False, input_name="X")
    with np.errstate(over="ignore"):
        features = np.ascontiguousarray(array, np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(features).all(1))):
        raise ValueError(f"X has NaN or infinite values in {len(bad)} rows, first in row {bad[0]}. Remove them.")
    return features


def _check_images(images: np.ndarray) -> np.ndarray:
    """Channels may be last, first or absent, and pixels run to 255 or to 1."""
    shape = images.shape
    if images.size == 0:
        raise ValueError(f"{_FORMS}, but it is empty: its shape is {shape}.")
    if images.dtype.kind not in "buif":
        raise TypeError(f"{_FORMS}, but its type is {images.dtype}.")
    if images.ndim == 3 and shape[2] not in (1, 3):  # otherwise it is one image, or ambiguous
        images = images[..., None]
    elif images.ndim == 4 and shape[3] not in (1, 3):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.shape[3] not in (1, 3):
        raise ValueError(f"{_FORMS}, but its shape is {shape}. X[None] makes a batch of one image.")
    if images.dtype != np.uint8:
        low, high = float(images.min()), float(images.max())
        if not np.isfinite([low, high]).all():
            raise ValueError("X's images hold NaN or infinite values. Remove or fill them.")
        white = 1 if images.dtype.kind in "fb" and high < 2 else 255
        if low < -OVERSHOOT or high > white + OVERSHOOT:
            advice = "Give 0 to 255 or 0 to 1, without normalising: the backbone does that"
            raise ValueError(f"X's pixels run from {low:.3g} to {high:.3g}. {advice}.")
        if images.dtype.kind in "fb":
            images = images * (255 // white)
            images.round(out=images).clip(0, 255, out=images)
    return np.ascontiguousarray(images, np.uint8)
