"""Data that is already in Python or NumPy: (X, y) pairs, .npz files and torchvision data sets."""

import os
import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from combemb_lib.datasets.dataset import Dataset
from combemb_lib.datasets.decoding import stack_pictures
from combemb_lib.datasets.files import SkippedFilesWarning, check_file_count, usable_images
from combemb_lib.datasets.images import ImageFiles, progress
from combemb_lib.datasets.inputs import check_inputs, check_labels
from combemb_lib.datasets.locating import locate_files
from combemb_lib.datasets.names import NameRule, tidy_name

MAX_CLASS_ID = 1_000_000


def from_arrays(X: Any, y: Any, rule: NameRule, name: str = "arrays", class_names: Any = None) -> Dataset:
    """Anything that `fit` takes. Of a list of files, those that cannot be used are skipped with their labels."""
    inputs = check_inputs(X)
    labels, names = check_labels(y, len(inputs), rule)
    if names is None:
        if class_names is None and labels.ndim == 2:
            class_names = getattr(y, "columns", None)
        labels, names = _name_ids(labels, class_names, rule)
    if inputs is X or not isinstance(inputs, ImageFiles):
        return Dataset(inputs, labels, names, name)
    images, rows, skipped = usable_images(inputs.paths.tolist(), "The list")
    return Dataset(images, labels[rows], names, name, skipped=skipped)


def read_npz(path: Path, rule: NameRule) -> Dataset:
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
    try:
        data = from_arrays(inputs, labels, rule, path.stem, class_names)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
    if is_train is not None:
        data = replace(data, is_train=np.asarray(is_train, bool).ravel())
    if paths is not None and data.pictures is None:
        data = replace(data, source_images=_pictures(path, paths.astype(str).ravel().tolist()))
    return data


def from_torchvision(dataset: Any, rule: NameRule) -> Dataset:
    """A data set of (image, label) items, read into memory. An `ImageFolder` without transforms stays on disk."""
    from torch.utils.data import Subset
    from torchvision.datasets import DatasetFolder, ImageFolder

    name, whole = type(dataset).__name__, dataset
    while isinstance(whole, Subset):
        whole = whole.dataset
    class_names = getattr(whole, "classes", None)
    if type(dataset) is ImageFolder and not (dataset.transform or dataset.target_transform):
        inputs, labels = [path for path, _ in dataset.samples], [label for _, label in dataset.samples]
    else:
        inputs, labels = _read_items(dataset, name)
    if not isinstance(whole, DatasetFolder) or whole.target_transform:
        return from_arrays(inputs, labels, rule, name, class_names)
    folders = list(map(tidy_name, whole.classes))  # its ids only stand for these names
    ids, class_names = rule.number((folders[label] if label >= 0 else "" for label in labels), also=folders)
    return from_arrays(inputs, ids, NameRule(rule.keep_names), name, class_names)


def _read_items(dataset: Any, name: str) -> tuple[Any, list[Any]]:
    check_file_count(len(dataset), name)
    inputs, labels = [], []
    for row in progress(range(len(dataset)), f"Reading {name}"):
        item, label = dataset[row]
        inputs.append(check_inputs(item if isinstance(item, Image.Image) else np.asarray(item)[None])[0])
        labels.append(np.asarray(label).tolist())
    if len({item.shape for item in inputs}) > 1 and inputs[0].ndim == 3:
        return stack_pictures([Image.fromarray(item.squeeze()) for item in inputs]), labels
    return inputs, labels


def _name_ids(labels: np.ndarray, class_names: Any, rule: NameRule) -> tuple[np.ndarray, list[str]]:
    count = int(labels.max()) + 1 if labels.ndim == 1 else labels.shape[1]
    if count - 1 > MAX_CLASS_ID:
        raise ValueError(f"y holds {count - 1}, and class ids end at {MAX_CLASS_ID:,}. Give such labels as text.")
    names = np.asarray(range(count) if class_names is None else class_names).astype(str).ravel().tolist()
    if len(names) < count:
        raise ValueError(f"The labels need {count} class names, but there are {len(names)}.")
    return rule.without_piles(labels, names) if labels.ndim == 1 else (labels, names)


def _pictures(npz: Path, typed: list[str]) -> ImageFiles | None:
    """Features travel without their images, so absent ones are no error."""
    files = locate_files(npz, typed, search_below=False)
    if missing := [file for file in files if not os.path.isfile(file)]:
        problem = f"{len(missing):,} of the `paths` in {npz} are not here, such as {missing[0]}"
        warnings.warn(f"{problem}. Its rows are shown without pictures.", SkippedFilesWarning, stacklevel=5)
        return None
    return ImageFiles(files)
