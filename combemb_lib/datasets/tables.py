"""The cells of a CSV file or a workbook, from the header of its list of images downwards."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

MAX_SHEET_BYTES = 500 * 2**20
MAX_ROWS_ABOVE_HEADER = 50
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SHEET_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
# Headings as `column_key` gives them. Of several that name the file, the earliest here wins.
PATH_HEADINGS = [
    "path",
    "filepath",
    "imagepath",
    "imgpath",
    "paths",
    "filepaths",
    "filename",
    "filenames",
    "fname",
    "imagefile",
    "imagename",
    "file",
    "image",
    "img",
    "photo",
    "picture",
    "imageid",
    "imgid",
    "fileid",
    "photoid",
    "id",
    "name",
]
LABEL_HEADINGS = [
    "label",
    "labels",
    "class",
    "classname",
    "classid",
    "choice",
    "category",
    "species",
    "breed",
    "diagnosis",
    "target",
]

Rows = Iterator[tuple[int, list[str]]]  # (line number, cells)


class DateCell(str):
    """A workbook's cell that holds a date or a time. What was typed into it is lost."""


@dataclass(frozen=True)
class Table:
    """The headings as typed, the rows below them, and the positions of the two columns that matter."""

    headings: list[str]
    rows: Rows
    path_column: int
    label_column: int | None  # None if each class has a column of its own


def column_key(heading: str) -> str:
    """Equal for "File name", "file_name" and "filename"."""
    return re.sub(r"[\W_]", "", heading.lower())


def read_table(path: Path) -> Table:
    """Find the header: under any usual separator, or on any worksheet, and below any title."""
    _check_size(path, path.stat().st_size)
    readings = _worksheets(path) if path.suffix.lower() in WORKBOOK_SUFFIXES else _splittings(path)
    without_label, beginning = None, ""
    for rows, again in readings:
        for position, (_, cells) in enumerate(islice(rows, MAX_ROWS_ABOVE_HEADER)):
            beginning, keys = beginning or ",".join(cells), list(map(column_key, cells))
            if not (names := [name for name in PATH_HEADINGS if name in keys]):
                continue
            if labels := ["label"] if "label" in keys else [name for name in LABEL_HEADINGS if name in keys]:
                return Table(cells, rows, _only(path, keys, names[:1], "path"), _only(path, keys, labels, "label"))
            if not without_label and sum(map(bool, keys)) > 2:
                without_label = Table(cells, islice(again, position + 1, None), keys.index(names[0]), None)
    if without_label is None:
        raise ValueError(f"{path} needs a header with the columns `path` and `label`; it begins {beginning[:80]!r}.")
    return without_label


def _only(path: Path, keys: list[str], wanted: list[str], role: str) -> int:
    found = [column for column, key in enumerate(keys) if key in wanted]
    if len(found) > 1:
        both = " and ".join(f"`{keys[column]}`" for column in found[:2])
        raise ValueError(f"{path} has two `{role}` columns, {both}. Call the right one `{role}`, and no other.")
    return found[0]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_SHEET_BYTES:
        raise ValueError(f"{path} holds more than {MAX_SHEET_BYTES // 2**20} MB, the limit for a sheet. Split it.")


def _splittings(path: Path) -> Iterator[tuple[Rows, Rows]]:
    """The text's rows under each separator, twice."""
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, or the UTF-16 of Excel's "Unicode text"
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not UTF-8 text (see byte {error.start}). Save it as "CSV UTF-8".') from error

    def rows(separator: str) -> Rows:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            raise ValueError(f"{path} is not a readable CSV file: {error}. Look for a quote left open.") from error

    return ((rows(separator), rows(separator)) for separator in ",;\t|")


def _worksheets(path: Path) -> Iterator[tuple[Rows, Rows]]:
    """Each visible worksheet's rows, twice. Formulas give the values that they had when they were saved."""
    from openpyxl import load_workbook

    content = io.BytesIO(path.read_bytes())
    if zipfile.is_zipfile(content):
        _check_size(path, sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
    try:
        with closing(load_workbook(content, read_only=True, data_only=True)) as workbook:
            for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs record them wrongly
                rows = list(enumerate(([*map(_as_text, row)] for row in sheet.values), 1))
                yield iter(rows), iter(rows)
    except Exception as error:  # openpyxl raises many kinds on damaged files
        raise ValueError(f"{path} is damaged, locked or not a workbook ({error}). Save it again.") from error


def _as_text(value: Any) -> str:
    if isinstance(value, date | time | timedelta):
        return DateCell(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
