"""`load_dataset`: one door for every kind of source."""

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from combemb_lib.checks import did_you_mean
from combemb_lib.datasets.arrays import from_arrays, from_torchvision, read_npz
from combemb_lib.datasets.benchmarks import BENCHMARKS, benchmark_in
from combemb_lib.datasets.dataset import Dataset
from combemb_lib.datasets.files import warn_of_skipped
from combemb_lib.datasets.folders import read_folder
from combemb_lib.datasets.groceries import read_groceries
from combemb_lib.datasets.names import NameRule
from combemb_lib.datasets.sheets import read_sheet
from combemb_lib.datasets.tables import SHEET_SUFFIXES

NAMES = ("groceries", *(name + suffix for name in ("digits", *BENCHMARKS) for suffix in ("", "-features")))


def load_dataset(
    source: Any = "digits",
    labels: Any = None,
    *,
    keep_names: Collection[str] = (),
    unlabelled: Collection[str] = (),
    device: str = "auto",
) -> Dataset:
    """Load a data set. Files that cannot be used are all named in a warning, and in `.skipped`.

    source: one of
        - "groceries": DINOv2 features of 800 shop photographs, with their thumbnails as `pictures`;
        - "digits", "fashion-mnist", "cifar10", "cifar100", "cub", "cub100", "tiny-imagenet" or "nus-wide". With
          "-features" appended, the images become frozen DINOv2 features, computed on `device` and cached;
        - a folder of images, a benchmark's official folder, a CSV or .xlsx of paths and labels, or an .npz;
        - features, images or a list of image files, with `labels`; or the two as a pair;
        - a torchvision data set.
    keep_names: names that are classes exactly as written. Otherwise "unknown", "unsorted" and the like mean
        unlabelled, and "Wren" and "wren" are one class; a `LabelWarning` says when that happens.
    unlabelled: further names that mean unlabelled, such as that of the folder of images still to be sorted.
    """
    rule = NameRule(_as_names(keep_names), _as_names(unlabelled))
    if isinstance(source, tuple) and len(source) == 2 and labels is None:
        source, labels = source
    is_ready = isinstance(source, Dataset) or (isinstance(source, str) and source in NAMES)
    if is_ready and rule != NameRule():
        raise TypeError("`keep_names` and `unlabelled` go with files or arrays, not with a named or loaded data set.")
    if isinstance(source, list | tuple | Iterator) or hasattr(source, "shape"):
        data = from_arrays(source, labels, rule)
    elif labels is not None:
        raise TypeError(f"`labels` goes with an array of inputs; a {type(source).__name__} source brings its own.")
    elif isinstance(source, Dataset):
        return source
    elif is_ready:
        data = _load_named(source, device)
    elif isinstance(source, str | os.PathLike):
        data = _load_path(source, rule)
    elif hasattr(source, "__getitem__") and hasattr(source, "__len__") and not isinstance(source, dict | bytes):
        data = from_torchvision(source, rule)
    else:
        raise TypeError(f"Cannot load a {type(source).__name__}: give a name, a path, arrays or a torchvision set.")
    warn_of_skipped(data.skipped)
    return data


def _as_names(names: Collection[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _load_named(name: str, device: str) -> Dataset:
    if name.endswith("-features"):
        from combemb_lib.backbones import DINOV2
        from combemb_lib.datasets.features import frozen_features

        images = _load_named(name.removesuffix("-features"), device)
        return replace(images.with_features(frozen_features(images.inputs, DINOV2, device)), name=name)
    if name == "groceries":
        return read_groceries()
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return from_arrays(np.round(digits.images * 255 / 16), digits.target, NameRule(), name)
    return BENCHMARKS[name].read()


def _load_path(source: str | os.PathLike[str], rule: NameRule) -> Dataset:
    path = Path(source).expanduser()
    if not source or not path.exists():
        missing = f"{str(source)!r} is neither a file or folder, as seen from {Path.cwd()}, nor a data set's name."
        raise FileNotFoundError(f"{missing} {did_you_mean(source, NAMES)}")
    if path.is_dir():
        benchmark = benchmark_in(path)
        return benchmark.read(path.resolve()) if benchmark else read_folder(path.resolve(), rule)
    if path.suffix.lower() == ".npz":
        return read_npz(path, rule)
    if path.suffix.lower() in SHEET_SUFFIXES:
        return read_sheet(path, rule)
    raise ValueError(f"Cannot load {path}. Give a folder, an .npz, or a sheet saved as .xlsx or .csv.")
