"""One round of work on a collection: read it, train, propose classes, and write what its owner will correct."""

import math
import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
from sklearn.base import clone

from combemb_lib.backbones import DINOV2
from combemb_lib.checks import check_number
from combemb_lib.datasets import Dataset, load_dataset
from combemb_lib.datasets.dataset import number_classes
from combemb_lib.datasets.files import warn_of_skipped
from combemb_lib.datasets.sheets import read_labels, write_sheet
from combemb_lib.locations import data_dir
from combemb_lib.methods import METHODS, CodeMethod
from combemb_lib.retrieval import Index
from combemb_lib.storage import StrPath
from combemb_lib.training import Callback

SPARE_GROUPS = 2


@dataclass(eq=False, repr=False)
class Round:
    """What `organise` made. `folder` holds `labels.csv`, `index.safetensors` and `model.safetensors`.

    suggestions: (N,) the name of each image's group: one of `data.class_names`, or such as "new 1".
    confidence: (N,) from 0 to 1.
    new_classes: the names of the proposed classes, largest first.
    """

    data: Dataset
    model: CodeMethod
    index: Index
    suggestions: np.ndarray
    confidence: np.ndarray
    new_classes: list[str]
    folder: Path
    _last_review: tuple[Path, bytes] | None = None

    @property
    def sheet(self) -> Path:
        return self.folder / "labels.csv"

    @property
    def paths(self) -> np.ndarray:
        return _files(self.data)

    def members(self, name: str, limit: int | None = None, share: float = 1) -> np.ndarray:
        """The unlabelled rows for which `name` is suggested, surest first.

        share: keep only this part of them, the surest. limit: of those, take at most so many, evenly spaced.
        """
        rows = np.flatnonzero((self.suggestions == name) & (self.data.labels < 0))
        rows = rows[np.argsort(-self.confidence[rows], kind="stable")][: math.ceil(round(share * len(rows), 6))]
        return rows[np.linspace(0, len(rows) - 1, min(limit or len(rows), len(rows))).round().astype(int)]

    @cached_property
    def sheet_rows(self) -> np.ndarray:
        """(N,) each image's row number in the spreadsheet: new classes, other suggestions, then labelled images."""
        rank = {name: position for position, name in enumerate(self.new_classes + self.data.class_names)}
        ranks = np.array([rank[name] for name in self.suggestions])
        order = np.lexsort((-self.confidence, ranks, self.data.labels >= 0))
        return np.argsort(order) + 2

    def save_review(self, names: Mapping[int, str], rejected: Collection[str] = ()) -> Path:
        """Write a copy of the sheet with `names` {row: label} added and the `rejected` suggestions removed.

        Labels typed into `labels.csv` meanwhile are kept, and win. The last copy is replaced, unless it was edited.
        """
        typed = read_labels(self.sheet)
        labels = [typed.get(path) or names.get(row, "") for row, path in enumerate(self.paths)]
        path, written = self._last_review or (None, b"")
        if path is None or not path.exists() or path.read_bytes() != written:
            path = _unused(self.folder, "reviewed-{}.csv", Path.touch)
        self._write_sheet(path, labels, rejected)
        self._last_review = path, path.read_bytes()
        return path

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({len(self.members(name))})" for name in self.new_classes) or "none"
        return f"{len(self.index):,} images indexed. Proposed classes: {sizes}."

    def _write_sheet(self, path: Path, labels: Sequence[str], rejected: Collection[str] = ()) -> None:
        def cells(row: int) -> tuple[str | int, ...]:
            if self.data.labels[row] >= 0 or self.suggestions[row] in rejected:
                return self.paths[row], labels[row], "", ""
            return self.paths[row], labels[row], self.suggestions[row], round(100 * float(self.confidence[row]))

        write_sheet(path, ("path", "label", "suggestion", "confidence %"), map(cells, np.argsort(self.sheet_rows)))


def load_collection(source: StrPath | Dataset, corrections: StrPath | None = None) -> Dataset:
    """A folder or CSV of images. For each file that the CSV `corrections` lists, its label there replaces any other."""
    label_of = read_labels(corrections) if corrections else {}
    data = load_dataset(Path(source) if isinstance(source, str) and source else source)
    files = _files(data)
    if not corrections:
        return data
    strangers = sorted(label_of.keys() - set(files) - data.skipped.keys())
    if len(strangers) == len(label_of):
        example = f": it lists {strangers[0]}, and the collection has {files[0]}" if strangers else ""
        raise ValueError(f"{corrections} names no image of this collection{example}. Mend its `path` column.")
    lost = dict.fromkeys(strangers, "in the corrections, but not in the collection")
    warn_of_skipped(lost)
    before = _label_names(data)
    after = [label_of.get(file, name) for file, name in zip(files, before, strict=True)]
    if after == before and data.root:
        warnings.warn(f"{corrections} changes no label. Type into its `label` column, and save it.", stacklevel=2)
    labels, class_names = number_classes(after)
    return replace(data, labels=labels, class_names=class_names, skipped=data.skipped | lost)


def organise(
    source: StrPath | Dataset,
    output_dir: StrPath,
    corrections: StrPath | None = None,
    model: CodeMethod | None = None,
    n_classes: int | None = None,
    callback: Callback | None = None,
) -> Round:
    """Train on a partly labelled collection, index it, and propose classes, in a new folder `output_dir/round-N`.

    model: an unfitted method with codes; by default CombEmbPlus at 48 bits on a frozen DINOv2.
    n_classes: how many classes there are, labelled ones included; estimated if None. A round without corrections
        adds spare groups to the estimate: a class split in two is mended with one name, a missed one goes unnoticed.
    """
    data, output_dir = load_collection(source, corrections), Path(output_dir).expanduser().resolve()
    _check_outside(output_dir, data)
    if len(data.class_names) < 2:
        raise ValueError(
            f"{data.name} has {len(data.class_names)} labelled class(es), and at least two are needed. Put a few "
            "images of each class that you know in a folder of its name, or label them in the CSV."
        )
    if n_classes is not None:
        known = len(data.class_names)
        check_number("n_classes, which counts labelled classes too,", n_classes, known, len(data), whole=True)
    output_dir.mkdir(parents=True, exist_ok=True)  # fail now, not after training

    model = METHODS["combemb+"](bits=48, backbone=DINOV2) if model is None else clone(model)
    model.fit(data.inputs, data.labels, callback=callback, checkpoint_dir=data_dir() / "checkpoints")
    groups = model.discover(data.inputs, data.labels, n_classes)
    if n_classes is None and not corrections and np.sum(data.labels < 0) >= 3 * model.discovery_.n_classes:
        groups = model.discover(data.inputs, data.labels, model.discovery_.n_classes + SPARE_GROUPS)
    suggestions, new_classes = _name_groups(groups, [data.class_names[each] for each in model.classes_])
    index, folder = model.build_index(data.inputs), _unused(output_dir, "round-{}", Path.mkdir)
    result = Round(data, model, index, suggestions, model.discovery_.confidence, new_classes, folder)
    result._write_sheet(result.sheet, _label_names(data))
    index.save(folder / "index.safetensors")
    model.save(folder / "model.safetensors")
    return result


def _files(data: Dataset) -> np.ndarray:
    if data.paths is None or data.labels.ndim != 1:
        raise ValueError(
            f"A collection is image files with one label each, and {data.name} is not. Give a folder or CSV."
        )
    return data.paths


def _label_names(data: Dataset) -> list[str]:
    return [data.class_names[label] if label >= 0 else "" for label in data.labels]


def _name_groups(groups: np.ndarray, known: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's group name, and the new names. Those go by size, and pass over names that are in use as labels."""
    sizes = np.bincount(groups)
    new = [group for group in np.argsort(-sizes, kind="stable") if group >= len(known) and sizes[group]]
    free_names = (name for number in count(1) if (name := f"new {number}") not in known)
    new_names = dict(zip(new, free_names, strict=False))
    names = dict(enumerate(known)) | new_names
    return np.array([names[group] for group in groups], object), list(new_names.values())


def _check_outside(output_dir: Path, data: Dataset) -> None:
    theirs = {Path(folder).resolve() for folder in set(map(os.path.dirname, _files(data)))} | {data.root}
    for folder in theirs & {output_dir, *output_dir.parents}:
        raise ValueError(f"{output_dir} is within {folder}, which holds your images. Choose an output_dir outside it.")


def _unused(folder: Path, pattern: str, create: Callable[..., None]) -> Path:
    """Claim the next free numbered name. Creating it is the test, so that two processes cannot get the same one."""
    number = 1
    while True:
        path = folder / pattern.format(number)
        with suppress(FileExistsError):
            create(path, exist_ok=False)
            return path
        number += 1
