"""A round: a snapshot of a collection, with a model trained on its labels, an index, and a sheet to correct."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.base import clone

from combemb_lib.checks import check_number
from combemb_lib.collection.collection import Collection
from combemb_lib.collection.sheets import Line, export_sheet
from combemb_lib.collection.source import load_images
from combemb_lib.datasets import Dataset
from combemb_lib.locations import data_dir
from combemb_lib.methods import METHODS, CodeMethod
from combemb_lib.retrieval import Index
from combemb_lib.storage import StrPath
from combemb_lib.training import Callback


@dataclass(eq=False, repr=False)
class Round:
    """What `organise` made. `folder` holds `labels.csv`, `index.safetensors` and `model.safetensors`.

    collection: where the work goes on, as in `collection.review()`.
    data: its images and their labels when the round was made.
    suggestions: (N,) one of `data.class_names`, a proposal such as "new 1", or "".
    confidence: (N,) from 0 to 1.
    """

    collection: Collection
    data: Dataset
    model: CodeMethod
    index: Index
    lines: list[Line]
    folder: Path

    @property
    def sheet(self) -> Path:
        return self.folder / "labels.csv"

    @cached_property
    def paths(self) -> np.ndarray:
        return self.collection.catalogue.paths[[line.file for line in self.lines]]

    @cached_property
    def suggestions(self) -> np.ndarray:
        return np.array([line.suggestion for line in self.lines], object)

    @cached_property
    def confidence(self) -> np.ndarray:
        return np.array([line.confidence for line in self.lines])

    @cached_property
    def new_classes(self) -> list[str]:
        """The names of the proposed classes, largest first."""
        return sorted(set(self.suggestions) - {"", *self.data.class_names}, key=lambda name: (len(name), name))

    @cached_property
    def sheet_rows(self) -> np.ndarray:
        """(N,) each image's row number in the spreadsheet: new classes, other suggestions, then labelled images."""
        rank = {name: position for position, name in enumerate([*self.new_classes, *self.data.class_names, ""])}
        ranks = np.array([rank[name] for name in self.suggestions])
        return np.argsort(np.lexsort((-self.confidence, ranks, self.data.labels >= 0))) + 2

    def members(self, name: str, limit: int | None = None) -> np.ndarray:
        """The unlabelled rows for which `name` is suggested, likeliest first; at most `limit`, evenly spaced."""
        rows = np.flatnonzero((self.suggestions == name) & (self.data.labels < 0))
        rows = rows[np.argsort(-self.confidence[rows], kind="stable")]
        return rows[np.linspace(0, len(rows) - 1, min(limit or len(rows), len(rows))).round().astype(int)]

    def save_review(self, names: Mapping[int, str]) -> Path:
        """Write a copy of the sheet with `names` {row: label} typed in."""
        path = next(path for number in count(1) if not (path := self.folder / f"reviewed-{number}.csv").exists())
        self._write_sheet(path, {self.lines[row].file: name for row, name in names.items()})
        return path

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({len(self.members(name))})" for name in self.new_classes) or "none"
        return "\n".join([*self.collection.news, f"{len(self.index):,} images indexed. Proposed classes: {sizes}."])

    def _write_sheet(self, path: Path, typed: Mapping[int, str] | None = None) -> None:
        export_sheet(self.collection.catalogue, path, [self.lines[row] for row in np.argsort(self.sheet_rows)], typed)


def load_collection(source: StrPath | Dataset, corrections: StrPath | None = None) -> Dataset:
    """A folder or sheet of images, with the labels that the sheet `corrections` adds, changes or removes."""
    if not corrections:
        return load_images(source)
    with TemporaryDirectory() as results:
        return Collection(source, results, corrections=corrections).dataset()


def organise(
    source: StrPath | Dataset,
    output_dir: StrPath,
    corrections: StrPath | None = None,
    model: CodeMethod | None = None,
    n_classes: int | None = None,
    callback: Callback | None = None,
) -> Round:
    """Train on a partly labelled collection, index it, and propose classes, in a new folder `output_dir/round-N`.

    Every decision kept in `output_dir` counts, and so does whatever was typed into an earlier round's sheet.

    corrections: a further sheet to import first.
    model: an unfitted method with codes; by default CombEmbPlus at 48 bits on the collection's backbone.
    n_classes: how many classes there are, labelled ones included, if you know.
    """
    collection = Collection(source, output_dir, device=str(model.device) if model else "auto", corrections=corrections)
    data = collection.dataset()
    if (known := len(data.class_names)) < 2:
        raise ValueError(
            f"{data.name} has {known} labelled class(es), and at least two are needed. Name some images in "
            "`Collection.review()`, put them in folders of their names, or label them in the CSV."
        )
    if n_classes is not None:
        check_number("n_classes, which counts labelled classes too,", n_classes, known, len(data), whole=True)

    model = METHODS["combemb+"](bits=48, backbone=str(collection.backbone)) if model is None else clone(model)
    names = np.array([*data.class_names, ""], object)[data.labels]
    model.fit(data.inputs, names, callback=callback, checkpoint_dir=data_dir() / "checkpoints")
    groups = model.discover(data.inputs, names, n_classes)
    collection.backbone = model.backbone_ if model.frozen_ else model.transform
    lines = collection.adviser.lines(None if n_classes is None else _counted_suggestions(collection, model, groups))

    result = Round(collection, data, model, model.build_index(data.inputs), lines, _new_folder(collection.results))
    result._write_sheet(result.sheet)
    result.index.save(result.folder / "index.safetensors")
    model.save(result.folder / "model.safetensors")
    return result


def _counted_suggestions(
    collection: Collection, model: CodeMethod, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(names, confidence) of the catalogue's rows, from the model's `groups`. What she ruled out stays out."""
    catalogue, known = collection.catalogue, len(model.classes_)
    rows, state = catalogue.row_of_file[catalogue.kept_files()], catalogue.state
    names, confidence = np.full(len(catalogue), "", object), np.zeros(len(catalogue))
    names[rows[groups < known]] = model.classes_.astype(object)[groups[groups < known]]
    confidence[rows] = model.discovery_.confidence
    unticked, ruled_out = state.unticked.T
    names[unticked[names[unticked] == catalogue.spell(ruled_out)]] = ""
    proposed = [np.setdiff1d(rows[groups == group], state.rejected) for group in np.unique(groups[groups >= known])]
    for name, members in collection.adviser.name_groups(sorted(filter(len, proposed), key=len, reverse=True)).items():
        names[members] = name
    return names, np.where(names == "", 0, confidence)


def _new_folder(results: Path) -> Path:
    """Claim the next round's folder. Creating it is the test, so that two processes cannot get the same one."""
    number = 1
    while True:
        with suppress(FileExistsError):
            (folder := results / f"round-{number}").mkdir()
            return folder
        number += 1
