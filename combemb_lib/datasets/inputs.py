"""The one check of X and y."""

from os import PathLike
from typing import Any

import numpy as np
import torch

from combemb_lib.datasets.images import ImageFiles, as_image_files

Inputs = np.ndarray | ImageFiles


_SHAPES = "X must be (N, D) features or (N, H, W, C) uint8 images with 1 or 3 channels"


def check_inputs(X: Any) -> Inputs:
    """Return (N, D) float32 features or (N, H, W, C) uint8 images. Image files stay on disk."""
    if isinstance(X, ImageFiles) and len(X):
        return X
    if isinstance(X, str | PathLike):
        return as_image_files(X)
    try:
        array = np.asarray(X.detach().cpu() if isinstance(X, torch.Tensor) else X)
    except ValueError as error:
        raise ValueError(f"{_SHAPES}, but its rows differ in shape. Resize them, or pass file paths.") from error
    if array.size == 0:
        raise ValueError(f"{_SHAPES}, but it is empty: its shape is {array.shape}.")
    if array.ndim == 1 and isinstance(array[0], str | PathLike):
        return as_image_files(array.tolist())
    if array.dtype.kind not in "buif":
        raise TypeError(f"{_SHAPES}, but it is a {type(X).__name__} of type {array.dtype}.")
    if array.ndim == 2:
        with np.errstate(over="ignore"):
            features = np.ascontiguousarray(array, np.float32)
        if len(bad := np.flatnonzero(~np.isfinite(features).all(1))):
            raise ValueError(f"X has NaN or infinite values in {len(bad)} rows, first in row {bad[0]}. Remove them.")
        return features
    if array.ndim != 4 or array.shape[3] not in (1, 3):
        raise ValueError(
            f"{_SHAPES}, but its shape is {array.shape}. Put channels last; "
            "X[None] makes a batch of one item, and X[..., None] gives grey images their channel."
        )
    if array.dtype != np.uint8:
        raise TypeError(f"Images must be uint8 from 0 to 255, but X is {array.dtype}. Scale and convert them.")
    return array


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the S seen classes, sorted, and labels that index them: (N,) with -1, or (N, S) 0/1 if multi-label.

    An unlabelled row is -1; among text labels it may also be None, NaN or "".
    """
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.ndim not in (1, 2) or len(labels) != n_rows:
        raise ValueError(f"y must hold one label for each of X's {n_rows} rows, but its shape is {labels.shape}.")
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not np.isin(labels, (0, 1)).all():
            raise ValueError("A two-dimensional y is multi-label and must hold only 0 and 1.")
        classes = np.flatnonzero(labels.astype(bool).any(0))
        return classes, labels[:, classes].astype(np.float32)
    labels = labels.ravel()
    if labels.dtype.kind in "OUT":
        import pandas as pd

        labels = labels.astype(object)
        labels[pd.isna(labels)] = -1
        missing = np.array([label in (-1, "-1", "") for label in labels])
        named = np.array(labels[~missing].tolist())
    else:
        missing = labels == -1
        named = labels[~missing]
    if named.dtype.kind != "U":
        if len(bad := named[~np.isfinite(named) | (named < 0) | (named != np.round(named))]):
            raise ValueError(f"y holds {bad[0]}. Labels are whole numbers from 0, or text; -1 marks an unlabelled row.")
        named = named.astype(np.int64)
    encoded = np.full(n_rows, -1)
    classes, encoded[~missing] = np.unique(named, return_inverse=True)
    return classes, encoded


def is_labelled(labels: np.ndarray) -> np.ndarray:
    """(N,) bool, for single- or multi-label `labels`."""
    return labels >= 0 if labels.ndim == 1 else labels.sum(1) > 0
