"""Sheets as a way in and out of the store. Only a cell that its owner changed changes a label.

Each row that is written carries a fingerprint of the image's content and of the label as written. So an edit is told
from an untouched cell, and finds its image, wherever the sheet or the photographs have moved.
"""

import os
import re
import secrets
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh32_hexdigest

from combemb_lib.collection.catalogue import LABEL, Catalogue, Changes, counted
from combemb_lib.collection.moves import Finder
from combemb_lib.datasets.files import warn_of_skipped
from combemb_lib.datasets.names import means_unlabelled, name_key
from combemb_lib.datasets.sheets import SheetRow, read_rows, write_sheet

HEADER = "path", "label", "suggestion", "confidence %", "fingerprint"
# The label came from a decision (d) or from the source (s); the sheet; the image; hashes of its file name and label.
FINGERPRINT = re.compile(r"(?P<origin>[ds])-\w{8}-(?P<image>\w{32})-(?P<file>\w{8})-(?P<label>\w{8})")


class Line(NamedTuple):
    """One file's row in a sheet."""

    file: int
    label: str
    suggestion: str
    confidence: float


def export_sheet(
    catalogue: Catalogue, path: Path, lines: Iterable[Line], typed: Mapping[int, str] | None = None
) -> None:
    """Write `lines`. `typed` {file: label} goes in as if its owner had typed it."""
    sheet, rows, cells = secrets.token_hex(4), [], {}
    for file, label, suggestion, confidence in lines:
        where, image = catalogue.paths[file], catalogue.images[catalogue.row_of_file[file]]
        origin = "d" if image in catalogue.store.decisions[LABEL] else "s"
        fingerprint = f"{origin}-{sheet}-{image}-{_hash(os.path.basename(where))}-{_hash(label)}"
        rows.append((where, (typed or {}).get(file, label), suggestion, round(100 * confidence), fingerprint))
        cells[_cell(image, where)] = fingerprint, label
    write_sheet(path, HEADER, rows)
    with catalogue.store.transaction():
        catalogue.store.set_note(f"cells of {_name(catalogue, path)}", cells)
        catalogue.store.set_note(f"stamp of {_name(catalogue, path)}", None if typed else _stamp(path))


def import_sheet(catalogue: Catalogue, path: Path) -> Changes:
    """Take in the labels that were changed since the sheet was written, or last read, as one step."""
    store, name, stamp = catalogue.store, _name(catalogue, path), _stamp(path)
    rows = _identify(catalogue, path)
    copied_across = all(_hash(row.label) == _hash(row.suggestion or "") for row in rows)
    with store.transaction():
        last_read, edits = store.note(f"cells of {name}", {}), store.note("edits", {})
        labels: dict[str, str] = {}
        for row in rows:
            mark, fingerprint = row.mark, row.mark[0] if row.mark else ""
            last_fingerprint, last_label = last_read.get(row.cell, (None, ""))
            if last_fingerprint is not None and fingerprint in ("", last_fingerprint):
                counts = _hash(row.label) != _hash(last_label)
            elif not mark:
                counts = _is_edit(row, catalogue, path) and bool(row.label or not copied_across)
            elif _hash(row.label) != mark["label"]:
                counts = edits.get(fingerprint) != row.label  # unless a copy of this sheet brought it already
            else:
                counts = mark["origin"] == "d" and row.image not in store.ever_decided  # from another results folder
            if counts:
                labels[row.image] = labels.get(row.image) or row.label
                edits |= {fingerprint: row.label} if mark else {}
            last_read[row.cell] = fingerprint or last_fingerprint or "", row.label
        changes = catalogue.relabel(f"imported {path.name}", labels)
        store.set_note(f"cells of {name}", last_read)
        store.set_note(f"stamp of {name}", stamp)
        store.set_note("edits", edits)
    if changes.removed:  # the one kind of edit that is easily made by accident
        warnings.warn(f"{path} removed {counted(len(changes.removed), 'label')}; undo brings them back.", stacklevel=3)
    return changes


class RoundSheets:
    """Watches the sheets in the rounds' folders, so that what is typed into them is never passed over."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._seen: dict[Path, list[int]] = {}

    def take_in(self) -> list[str]:
        """Import those saved since they were written or last read, oldest first, and say what came of each."""
        store, news = self.catalogue.store, []
        results = store.path.parent
        for path in sorted([*results.glob("round-*/labels.csv"), *results.glob("round-*/reviewed-*.csv")], key=_stamp):
            stamp = _stamp(path)
            if stamp != self._seen.get(path) and stamp != store.note(f"stamp of {_name(self.catalogue, path)}"):
                try:
                    if changes := import_sheet(self.catalogue, path):
                        news.append(f"{path.parent.name}/{path.name}: {changes}.")
                except ValueError as error:
                    news.append(f"Not imported: {error}")
                    warnings.warn(news[-1], stacklevel=3)
            self._seen[path] = stamp
        return news


class _Row(NamedTuple):
    image: str
    cell: str
    label: str
    suggestion: str | None  # None if the sheet has no such column
    mark: re.Match[str] | None  # its fingerprint


def _identify(catalogue: Catalogue, path: Path) -> list[_Row]:
    """The sheet's rows with their images. With a fingerprint, one that has left the collection counts too."""
    cells = read_rows(path, "suggestion", "fingerprint")
    marks = [_own_fingerprint(row, catalogue) for row in cells]
    file_at = Finder(catalogue).after_a_move([row.file for row, mark in zip(cells, marks, strict=True) if not mark])
    blanks = set(filter(means_unlabelled, {row.label for row in cells} - set(catalogue.class_sizes())))
    rows, missing, label_at = [], [], dict[str, str]()
    for row, mark in zip(cells, marks, strict=True):
        label, file = "" if row.label in blanks else row.label, file_at.get(row.file)
        if label and name_key(label_at.setdefault(row.file, label)) != name_key(label):
            both = f"both {label_at[row.file]!r} and {label!r}"
            raise ValueError(f"{path}, line {row.line}: {row.file} is {both}. Keep one row.")
        image = mark["image"] if mark else "" if file is None else catalogue.images[catalogue.row_of_file[file]]
        if image:
            rows.append(_Row(image, _cell(image, row.file), label, row.extra.get("suggestion"), mark))
        if image not in catalogue.row_of:
            missing.append(row.file)
    if len(missing) == len(cells):
        example = f": it lists {missing[0]}, and the collection has {catalogue.paths[0]}" if missing else ""
        raise ValueError(f"{path} names no image of this collection{example}. Mend its `path` column.")
    warn_of_skipped(dict.fromkeys(missing, f"in {path.name}, but not in the collection"))
    return rows


def _own_fingerprint(row: SheetRow, catalogue: Catalogue) -> re.Match[str] | None:
    """One beside another file's path does not count: it was filled down, or left behind when columns were sorted."""
    mark = FINGERPRINT.fullmatch(row.extra.get("fingerprint", ""))
    is_astray = mark and row.file in catalogue.file_at and mark["file"] != _hash(os.path.basename(row.file))
    return None if is_astray else mark


def _is_edit(row: _Row, catalogue: Catalogue, path: Path) -> bool:
    """Whether a row that is read for the first time, and has no fingerprint, was changed by its owner.

    Release 0.1 wrote a suggestion beside every blank label, except for the groups rejected in its reviewed-N.csv.
    """
    if row.suggestion is None or row.suggestion:
        return bool(row.label)
    if given := catalogue.given[catalogue.row_of[row.image]]:
        return name_key(row.label) != name_key(given)
    return bool(row.label) or path.name == "labels.csv"


def _name(catalogue: Catalogue, path: Path) -> str:
    """What the store calls a sheet. One inside the results folder moves with it."""
    path, results = path.resolve(), catalogue.store.path.parent
    return (path.relative_to(results) if path.is_relative_to(results) else path).as_posix()


def _cell(image: str, where: str) -> str:
    """Identical files have a cell each."""
    return f"{image} {xxh32_hexdigest(where.encode())}"


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_mtime_ns, status.st_size]


@lru_cache(maxsize=4096)
def _hash(text: str) -> str:
    return xxh32_hexdigest(name_key(text).encode())
