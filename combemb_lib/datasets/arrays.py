"""Data that is already arrays: (X, y) pairs, .npz files and torchvision data sets."""

import os
import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from combemb_lib.datasets.dataset import Dataset, number_classes
from combemb_lib.datasets.files import SkippedFilesWarning, check_file_count, locate, usable_images
from combemb_lib.datasets.images import PHOTO_SHAPE, ImageFiles, progress, to_pixels

MAX_CLASS_ID = 1_000_000


def from_arrays(
    inputs: Any, labels: Any = None, class_names: Any = None, name: str = "arrays", is_train: Any = None
) -> Dataset:
    """Check and tidy arrays. Labels are class ids (-1: unlabelled), names (empty or None: unlabelled) or 0/1 flags."""
    if not isinstance(inputs, ImageFiles):
        inputs = _tidy_inputs(np.asarray(inputs), name)
    labels, class_names = _tidy_labels(np.full(len(inputs), -1) if labels is None else labels, class_names, name)
    is_train = None if is_train is None else np.asarray(is_train, bool).reshape(-1)
    return Dataset(inputs, labels, class_names, name, is_train)


def read_npz(path: Path) -> Dataset:
    """An .npz with `images` or `features`, `labels`, and optionally `class_names`, `is_train` and `paths`."""
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is damaged or is not an .npz file. Write it again with numpy.savez.")
    with np.load(path) as file:
        kinds = {"images", "features"} & set(file)
        if len(kinds) != 1 or "labels" not in file:
            raise ValueError(f"{path} holds {list(file)}. It needs `labels` and either `images` or `features`.")
        try:
            keys = (kinds.pop(), "labels", "class_names", "is_train", "paths")
            inputs, labels, class_names, is_train, paths = (file.get(key) for key in keys)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            advice = "Write it again with numpy.savez, using arrays of numbers or of str, not of objects"
            raise ValueError(f"Cannot read {path}: {error}. {advice}.") from error
    data = from_arrays(inputs, labels, class_names, path.stem, is_train)
    if paths is None or data.pictures is not None:
        return data
    files = [locate(str(path.parent.resolve()), typed) for typed in paths.astype(str).ravel().tolist()]
    if missing := [file for file in files if not os.path.isfile(file)]:
        problem = f"{len(missing):,} of the `paths` in {path} are not here, such as {missing[0]}"
        warnings.warn(f"{problem}. Its rows are shown without pictures.", SkippedFilesWarning, stacklevel=4)
        return data
    return replace(data, source_images=ImageFiles(files))


def from_torchvision(dataset: Any) -> Dataset:
    """A data set of (image, label) items, read into memory. An `ImageFolder` without transforms stays on disk."""
    from torchvision.datasets import ImageFolder

    name, inputs, labels = type(dataset).__name__, [], []
    if type(dataset) is ImageFolder and not (dataset.transform or dataset.target_transform):
        paths, ids = zip(*dataset.samples, strict=True)
        images, rows, skipped = usable_images([os.path.abspath(path) for path in paths], name)
        return Dataset(images, np.array(ids, np.int64)[rows], dataset.classes, name, skipped=skipped)
    check_file_count(len(dataset), name)
    for row in progress(range(len(dataset)), f"Reading {name}"):
        image, label = dataset[row]
        if isinstance(image, Image.Image):
            size = (image.height, image.width) if max(image.size) <= PHOTO_SHAPE[0] else PHOTO_SHAPE[:2]
            image = to_pixels(image, (*size, 3))
        inputs.append(_tidy_inputs(np.asarray(image)[None], name)[0])
        labels.append(np.asarray(label))
    if len({image.shape for image in inputs}) > 1:
        inputs = [to_pixels(Image.fromarray(image.squeeze()), PHOTO_SHAPE) for image in inputs]
    class_names = getattr(getattr(dataset, "dataset", dataset), "classes", None)  # a Subset wraps its data set
    return from_arrays(inputs, np.array(labels), class_names, name)


def _tidy_inputs(inputs: np.ndarray, name: str) -> np.ndarray:
    """(N, D) float32, or (N, H, W, C) uint8 from images with their channels last, first or absent."""
    if inputs.dtype.kind not in "fiub" or inputs.ndim not in (2, 3, 4) or inputs.size == 0:
        expected = "(N, D) features or (N, H, W, C) images"
        raise ValueError(f"The inputs of {name} must be {expected}, not {inputs.dtype} of shape {inputs.shape}.")
    low, high = inputs.min(), inputs.max()
    if not np.isfinite([low, high]).all():
        raise ValueError(f"The inputs of {name} contain NaN or infinity. Remove or fill those rows.")
    if inputs.ndim == 2:
        return inputs.astype(np.float32, copy=False)
    if inputs.ndim == 3:
        inputs = inputs[..., None]
    elif inputs.shape[3] not in (1, 3) and inputs.shape[1] in (1, 3):
        inputs = inputs.transpose(0, 2, 3, 1)
    if inputs.shape[3] not in (1, 3):
        raise ValueError(f"The images of {name} have shape {inputs.shape}; they need 1 or 3 channels.")
    if low < 0 or high > 255:
        advice = "Give 0 to 255 or 0 to 1, without normalising: the backbone does that"
        raise ValueError(f"The pixels of {name} run from {low:.3g} to {high:.3g}. {advice}.")
    if inputs.dtype.kind in "fb":
        inputs = np.round(inputs * (255 if high <= 1 else 1))
    return np.ascontiguousarray(inputs, np.uint8)


def _tidy_labels(labels: Any, class_names: Any, name: str) -> tuple[np.ndarray, list[str]]:
    given, labels = labels, np.asarray(labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        given = labels = labels[:, 0]
    if labels.ndim == 1 and labels.dtype.kind in "OUS":
        import pandas as pd

        labels = np.array([-1 if pd.isna(each) else each for each in given])
        if labels.dtype.kind in "US":
            return number_classes("" if each == "-1" else each for each in labels.astype(str).tolist())
    if labels.ndim not in (1, 2) or labels.dtype.kind not in "fiub" or (labels % 1 != 0).any():
        expected = "(N,) whole numbers with -1 for unlabelled, (N,) names, or (N, C) 0/1 flags"
        raise ValueError(f"The labels of {name} must be {expected}, not {labels.dtype} of shape {labels.shape}.")
    labels = labels.astype(np.int64)
    lowest, highest = (-1, MAX_CLASS_ID) if labels.ndim == 1 else (0, 1)
    if len(wrong := labels[(labels < lowest) | (labels > highest)]):
        raise ValueError(f"{name} has the label {wrong[0]}; these labels must lie between {lowest} and {highest:,}.")
    count = labels.max(initial=-1) + 1 if labels.ndim == 1 else labels.shape[1]
    names = np.asarray(range(count) if class_names is None else class_names).astype(str).reshape(-1).tolist()
    if len(names) < count:
        raise ValueError(f"The labels of {name} need {count} class names, but there are {len(names)}.")
    return labels, names
