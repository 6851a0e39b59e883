"""`Collection`: your own images, by their paths and class names."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from torch import nn

from combemb_lib.backbones import choose_backbone, fastest_dinov2
from combemb_lib.checks import check_number
from combemb_lib.collection import sheets
from combemb_lib.collection.adviser import Adviser
from combemb_lib.collection.catalogue import Catalogue, Changes, counted
from combemb_lib.collection.export import export_folders
from combemb_lib.collection.grid.review import PAGE_SIZE, Review
from combemb_lib.collection.moves import Finder, notice_moves
from combemb_lib.collection.source import check_outside, last_source, load_images, remember_source
from combemb_lib.collection.store import FILE_NAME, Store
from combemb_lib.collection.tables import table_of_duplicates, table_of_files, table_of_rows
from combemb_lib.datasets import Dataset, ImageFiles, frozen_features
from combemb_lib.datasets.dataset import warn_if_all_labelled
from combemb_lib.datasets.files import usable_images, warn_of_skipped
from combemb_lib.datasets.locating import list_files
from combemb_lib.storage import StrPath

if TYPE_CHECKING:
    from combemb_lib.collection.grid.widget import Grid

SOMETHING_NEW = "something new"
Paths = StrPath | Iterable[StrPath]


class Collection:
    """A folder of images that is being sorted into classes. Opening it again carries on where you stopped.

    Every decision is saved at once, under the image's content, and can be undone. Your own files are only ever read.

    Parameters
    ----------
    source : a folder of images, some of them in class folders; or a sheet of `path` and `label`.
    results : the folder in which the work is kept, outside your own.
    backbone : what turns images into features: a timm name, "pixels", a module, or a function from `ImageFiles`
        to an (N, D) array. By default the name last used with `results`, and at first DINOv2 (8-bit on a CPU).
    device : where the backbone runs.
    corrections : a sheet to import on opening.
    unlabelled, keep_names : further folders or labels that mean unlabelled, such as ["inbox"]; and names such as
        "unknown" that are classes after all. By default, those last used with this source.

    Attributes
    ----------
    news : what changed outside the collection since it was last open, such as moved files and edited sheets.
    skipped : {path: reason} for the files that could not be used.
    """

    def __init__(
        self,
        source: StrPath | Dataset,
        results: StrPath,
        backbone: str | Callable[[ImageFiles], np.ndarray] | None = None,
        device: str = "auto",
        corrections: StrPath | None = None,
        *,
        unlabelled: Sequence[str] | None = None,
        keep_names: Sequence[str] | None = None,
    ) -> None:
        self.results, self.device = Path(results).expanduser().resolve(), device
        path = None if isinstance(source, Dataset) else os.path.realpath(os.path.expanduser(source))
        last_path, last_rule = last_source(self.results)
        given = {"unlabelled": unlabelled, "keep_names": keep_names}
        rule = (last_rule if path == last_path else {}) | {
            key: value for key, value in given.items() if value is not None
        }
        self._source = data = load_images(source, **rule)
        check_outside(self.results, data)

        store, names = Store(self.results), np.array([*data.class_names, ""], object)
        self._files: ImageFiles = data.inputs  # type: ignore[assignment]
        self.catalogue = Catalogue(self._files.paths, self._files.keys, names[data.labels].tolist(), store)
        self.adviser = Adviser(self.catalogue, self._features)
        self.backbone = backbone or store.note("backbone") or fastest_dinov2(device)
        self.skipped = data.skipped
        self._sheets = sheets.RoundSheets(self.catalogue)

        if path and (path, rule) != (last_path, last_rule):
            remember_source(store, path, rule)
        self.news = notice_moves(self.catalogue, None if data.root else data.name) if path else []
        self._read_sheets()
        if corrections:
            self._correct(Path(corrections).expanduser())
        if not store.ever_decided:
            warn_if_all_labelled(data)

    @classmethod
    def reopen(cls, results: StrPath, device: str = "auto") -> Self:
        """The collection that was last open in the folder `results`."""
        results = Path(results).expanduser().resolve()
        if (source := last_source(results)[0]) is None:
            advice = f"Give the folder, with {FILE_NAME} in it, that you used with a folder or sheet of images"
            raise FileNotFoundError(f"{results} holds no collection. {advice}.")
        if not os.path.exists(source):
            advice = "If it has moved, open it once from its new place, with the same results folder"
            raise FileNotFoundError(f"The collection of {results} was at {source}, which is gone. {advice}.")
        return cls(source, results, device=device)

    def __len__(self) -> int:
        return len(self.catalogue.kept_files())

    def __repr__(self) -> str:
        kept, classes = self.catalogue.kept_files(), len(self.classes)
        confirmed = np.sum(self.catalogue.labels_of_files()[kept] != "")
        counts = f"{confirmed:,} confirmed in {classes} class{'es' * (classes != 1)}, {len(kept) - confirmed:,} to go"
        discarded = f", {count:,} discarded" if (count := len(self._source) - len(kept)) else ""
        return "\n".join([f"{self._source.name}: {counted(len(self._source))}; {counts}{discarded}.", *self.news])

    # Decide.

    def review(self, page_size: int = PAGE_SIZE) -> "Grid":
        """The widget in which you sort, a page of thumbnails at a time."""
        from combemb_lib.collection.grid.widget import Grid  # nothing else here needs Jupyter

        check_number("page_size", page_size, 1, 500, whole=True)
        return Grid(Review(self.adviser, self._sheets, page_size), self._files)

    def next_page(self, size: int = PAGE_SIZE) -> tuple[list[str], str | None]:
        """What `review` would show next: paths, and the name on offer or None. No paths once everything is sorted."""
        self._read_sheets()
        rows, number = self.adviser.sorter.next_page(size)
        return table_of_rows(self.catalogue, rows).path.tolist(), self.catalogue.names[number] if number >= 0 else None

    def name(self, paths: Paths, name: str | None, unticked: Paths = ()) -> Changes:
        """Label one image or several; None removes their labels. `name` is never suggested again for `unticked`."""
        return self._current.answer(name, self._rows(paths), self._rows(unticked))

    def reject(self, paths: Paths) -> None:
        """These images are no new class, and are not to be proposed as one again."""
        self._current.reject(self._rows(paths))

    def rename(self, old: str, new: str) -> Changes:
        """Rename a class. If `new` is a class already, the two merge."""
        return self._current.rename(old, new)

    def discard(self, paths: Paths) -> None:
        """Leave images out of the suggestions, tables, searches and exports. Their files stay where they are."""
        self._current.discard(self._find(paths))

    def restore(self, paths: Paths) -> None:
        """Take discarded images back."""
        self._current.restore(self._find(paths))

    def import_sheet(self, sheet: StrPath) -> Changes:
        """Take in the labels that you changed in a sheet. Untouched cells change nothing, however old the sheet is."""
        return sheets.import_sheet(self.catalogue, Path(sheet).expanduser())

    def undo(self) -> str | None:
        """Take back the last decision, from any session, and say what it was. None if there is none."""
        return self.catalogue.store.undo()

    def redo(self) -> str | None:
        """Take back the last `undo`."""
        return self.catalogue.store.redo()

    # Look.

    @property
    def classes(self) -> dict[str, int]:
        """{name: how many images are confirmed as it}."""
        return self._current.class_sizes()

    @property
    def discarded(self) -> list[str]:
        return np.delete(self.catalogue.paths, self.catalogue.kept_files()).tolist()

    @property
    def expected_wrong(self) -> float:
        """How many unconfirmed images probably have a wrong suggestion, or none."""
        self._read_sheets()
        return self.adviser.sorter.expected_wrong

    def table(self) -> pd.DataFrame:
        """`path`, `label`, `suggestion` and `confidence` of every image that is not discarded.

        A label is confirmed, or missing. The suggestion is then that label, or else a class, a proposal such as
        "new 1", or missing.
        """
        self._read_sheets()
        lines = pd.DataFrame(self.adviser.lines(), columns=sheets.Line._fields)
        return table_of_files(self.catalogue, lines.file.to_numpy(int), **lines[["suggestion", "confidence"]])

    def dataset(self) -> Dataset:
        """The images that are not discarded, with their confirmed labels, for training any method."""
        files = self._current.kept_files()
        class_names, labels = np.unique(np.append(self.catalogue.labels_of_files()[files], ""), return_inverse=True)
        is_train = None if self._source.is_train is None else self._source.is_train[files]
        parts = {"inputs": self._files[files], "labels": labels[:-1] - 1, "is_train": is_train}
        return replace(self._source, class_names=class_names[1:].tolist(), **parts)

    def suspects(self) -> pd.DataFrame:
        """Labels that are probably wrong, worst first: what each image would be called if its own label were hidden."""
        self._read_sheets()
        rows, better, chance = self.adviser.suspects()
        return table_of_rows(self.catalogue, rows, suggestion=better, confidence=chance)

    def strays(self, count: int = PAGE_SIZE) -> pd.DataFrame:
        """The images least like any other, oddest first."""
        check_number("count", count, 1, whole=True)
        return table_of_rows(self.catalogue, self.adviser.sorter.strays(count))

    def duplicates(self) -> pd.DataFrame:
        """Each `path` that repeats an `original`, `identical` or nearly. Discarding them leaves one of each."""
        return table_of_duplicates(self.catalogue, self.adviser.sorter.duplicates())

    def confusions(self) -> pd.DataFrame:
        """Classes that get mixed up, worst first: the `share` of `label` that is taken for `other`."""
        pairs, names = self.adviser.sorter.confusions(), self.catalogue.names
        return pd.DataFrame([(names[a], names[b], share) for a, b, share in pairs], columns=["label", "other", "share"])

    # Finish.

    def search(self, file: StrPath, k: int = 20) -> pd.DataFrame:
        """The `k` images that look most like the one in `file`, closest first."""
        check_number("k", k, 1, whole=True)
        found = None if os.path.exists(os.path.expanduser(file)) else Finder(self.catalogue)(file)
        query = ImageFiles([file if found is None else self.catalogue.paths[found]], self._files.image_shape)
        rows, similarity = self.adviser.sorter.look_alikes(self._embed(query), k)
        return table_of_rows(self.catalogue, rows[0], similarity=similarity[0])

    def predict(self, files: Paths) -> pd.DataFrame:
        """`path`, `suggestion` and `confidence` for later images, given as files or folders. None is added.

        An image that fits no class is "something new".
        """
        self._read_sheets()
        paths = [found for path in _as_list(files) for found in _images_at(path)]
        images, _, skipped = usable_images(paths, "What you gave to predict", self._files.image_shape[0])
        warn_of_skipped(skipped)
        numbers, confidence = self.adviser.sorter.classify(self._embed(images))
        rows = np.array([self.catalogue.row_of.get(key, -1) for key in images.keys])
        confirmed = np.append(self.catalogue.state.y, -1)[rows]
        names = self.catalogue.spell(np.where(confirmed < 0, numbers, confirmed))
        names[names == ""] = SOMETHING_NEW
        confidence = np.where(confirmed < 0, confidence, 1)
        return pd.DataFrame({"path": images.paths, "suggestion": names, "confidence": confidence})

    def export(self, destination: StrPath, links: bool = False) -> Path:
        """Write the collection to a folder, or to a .csv or .xlsx sheet, and return its path. Nothing is overwritten.

        A folder gets confirmed/NAME, suggested/NAME and unlabelled, with copies of the files or, with `links`, symbolic
        links to them. A sheet has the columns of `table`, and can be edited and imported again.
        """
        destination = Path(destination).expanduser().resolve()
        check_outside(destination, self._source)
        self._read_sheets()
        lines = self.adviser.lines()
        if destination.suffix.lower() not in (".csv", ".xlsx"):
            export_folders(self.catalogue.paths[[line.file for line in lines]], lines, destination, links)
        elif destination.exists():
            raise FileExistsError(f"{destination} exists already. Choose another name.")
        else:
            lines.sort(key=lambda line: (line.label != "", line.suggestion, -line.confidence))
            sheets.export_sheet(self.catalogue, destination, lines)
        return destination

    @property
    def _current(self) -> Catalogue:
        """The catalogue, with what was typed into the rounds' sheets meanwhile."""
        self._read_sheets()
        return self.catalogue

    def _read_sheets(self) -> None:
        self.news += self._sheets.take_in()

    def _correct(self, sheet: Path) -> None:
        if changes := self.import_sheet(sheet):
            self.news.append(f"{sheet.name}: {changes}.")
        elif not any(f"{sheet.name}: " in line for line in self.news):  # a round's own sheet has just been read
            advice = "Type into its `label` column, and save it; each edit counts once"
            warnings.warn(f"{sheet} changes no label. {advice}.", stacklevel=3)

    def _find(self, paths: Paths) -> list[int]:
        finder = Finder(self.catalogue)
        files = {path: finder(path) for path in _as_list(paths)}
        if unknown := [path for path, file in files.items() if file is None]:
            others = f", nor are {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
            raise ValueError(f"{unknown[0]} is not an image of this collection{others}. Nothing was changed.")
        return sorted({file for file in files.values() if file is not None})

    def _rows(self, paths: Paths) -> np.ndarray:
        return np.unique(self.catalogue.row_of_file[self._find(paths)])

    def _features(self) -> np.ndarray:
        features, store = self._embed(self._files[self.catalogue.files]), self.catalogue.store
        if isinstance(self.backbone, str) and store.note("backbone") != self.backbone:  # now that it has worked
            store.set_note("backbone", self.backbone)
        return features

    def _embed(self, images: ImageFiles) -> np.ndarray:
        if callable(self.backbone) and not isinstance(self.backbone, nn.Module):
            return self.backbone(images)
        backbone = choose_backbone(self.backbone, images.image_shape, True, pretrained=True, trains=False)[0]
        if backbone in ("pixels", None):
            return np.asarray(images).reshape(len(images), -1) / np.float32(255)
        return frozen_features(images, backbone, self.device)


def _as_list(paths: Paths) -> list[StrPath]:
    if isinstance(paths, pd.DataFrame):
        paths = paths["path"]
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _images_at(path: StrPath) -> list[str]:
    path = os.path.abspath(os.path.expanduser(path))
    return list_files(Path(path)) if os.path.isdir(path) else [path]
