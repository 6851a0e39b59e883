"""Sheets of paths and labels, read as spreadsheets and people save them, and written so that both come back."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from combemb_lib.datasets.dataset import Dataset
from combemb_lib.datasets.files import UNWRITABLE, check_file_count, usable_images
from combemb_lib.datasets.locating import locate_files
from combemb_lib.datasets.names import NameRule, means_unlabelled, tidy_name
from combemb_lib.datasets.tables import PATH_HEADINGS, WORKBOOK_SUFFIXES, DateCell, Table, column_key, read_table
from combemb_lib.storage import StrPath, atomic_path

MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Text that a spreadsheet would run as a formula, or rewrite as a number, a date or a truth value.
NOT_KEPT_AS_TEXT = re.compile(
    rf"[=+\-@＝＋－＠].*|true|false|[$(.]?\d[\d .,:/%e)+-]*|\d+[ /-]?(am|pm|({MONTHS})[a-z]*)[\d ,/-]*"
    rf"|({MONTHS})[a-z]*[ /-]?\d[\d ,/-]*",
    re.IGNORECASE | re.DOTALL,
)
FLAG = re.compile(r"(?P<set>1([.,]0+)?|true|yes|x)|0([.,]0+)?|false|no|", re.IGNORECASE)


class SheetRow(NamedTuple):
    """One row: its line, the absolute name of its file, the names in its label cell or flags, and further cells."""

    line: int
    file: str
    names: tuple[str, ...]
    extra: dict[str, str]

    @property
    def label(self) -> str:
        """As typed, but for spacing. `means_unlabelled` has not been asked."""
        if len(self.names) > 1:
            raise ValueError(f"Line {self.line} gives {self.file} several labels, {self.names}. Keep one.")
        return self.names[0] if self.names else ""


def read_sheet(path: Path, rule: NameRule) -> Dataset:
    """The images that a sheet lists, with its labels. It is multi-label if a row has several flags set."""
    rows = read_rows(path)
    files = list(dict.fromkeys(row.file for row in rows))
    images, _, skipped = usable_images(files, f"{path} (whose paths count from its own folder)")
    rows = [row for row in rows if row.file not in skipped]  # a row of totals must not decide anything
    is_multi_label = any(len(row.names) > 1 for row in rows)
    _, labels, class_names = _flags(rows, rule) if is_multi_label else _labels(path, rows, rule)
    return Dataset(images, labels, class_names, path.stem, skipped=skipped)


def read_labels(path: StrPath, keep_names: Collection[str] = ()) -> dict[str, str]:
    """{absolute file name: class name} of a sheet, with "" for unlabelled."""
    files, labels, class_names = _labels(path, read_rows(path), NameRule(keep_names))
    return {file: class_names[label] if label >= 0 else "" for file, label in zip(files, labels, strict=True)}


def read_rows(path: StrPath, *columns: str) -> list[SheetRow]:
    """The rows that name a file. Each one's `extra` holds its cells in those of `columns` that the sheet has."""
    path = Path(path).expanduser()
    table = read_table(path)
    keys = list(map(column_key, table.headings))
    wanted = {name: keys.index(column_key(name)) for name in columns if column_key(name) in keys}
    flags = {
        column: tidy_name(_unguard(heading))
        for column, heading in enumerate(table.headings)
        if heading.strip() and keys[column] not in PATH_HEADINGS
    }
    rows = []
    for line, cells in _checked_rows(path, table):
        if table.label_column is None:
            names = tuple(name for column, name in flags.items() if _is_set(cells[column], name, path, line))
        else:
            names = (tidy_name(_unguard(cells[table.label_column])),)
        if (typed := cells[table.path_column]).strip():
            extra = {name: _unguard(cells[column]) for name, column in wanted.items()}
            rows.append((line, _unguard(typed) if "'" in typed else typed, names, extra))
            check_file_count(len(rows), str(path))
        elif not all(map(means_unlabelled, names)):
            raise ValueError(f"{path}, line {line}: the label {names[0]!r} has no path. Add one, or delete the row.")
    files = locate_files(path, [typed for _, typed, _, _ in rows])
    return [SheetRow(line, file, names, extra) for (line, _, names, extra), file in zip(rows, files, strict=True)]


def write_sheet(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Write a CSV, or a workbook if `path` ends in .xlsx. Text is guarded by `as_text_cell`, which reading undoes."""
    guarded = ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows))
    with atomic_path(path) as scratch:
        if Path(path).suffix.lower() in WORKBOOK_SUFFIXES:
            from openpyxl import Workbook

            sheet = (workbook := Workbook(write_only=True)).create_sheet()
            for row in guarded:
                sheet.append(row)
            workbook.save(scratch)
        else:
            with scratch.open("w", encoding="utf-8-sig", newline="") as file:
                # Quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside a cell.
                csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(guarded)


def as_text_cell(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it as a formula or rewrite it as a number or a date."""
    return f"'{text}" if NOT_KEPT_AS_TEXT.fullmatch(text.lstrip("' \t\r\n")) else text


def _unguard(cell: str) -> str:
    text = cell.strip()
    return text[1:] if text.startswith("'") and as_text_cell(text[1:]) == text else text


def _checked_rows(path: Path, table: Table) -> Iterator[tuple[int, list[str]]]:
    """The rows, each at least as long as the header. Those that could be misread are refused."""
    width = len(table.headings)
    columns = [column for column in (table.path_column, table.label_column) if column is not None]
    headings = [table.headings[column].strip().lower() for column in columns]
    is_text = path.suffix.lower() not in WORKBOOK_SUFFIXES
    for line, cells in table.rows:
        if is_text and any(cell.strip() for cell in cells[width:]):
            advice = "Put quotes round a name with commas"
            raise ValueError(f"{path}, line {line} has more cells than the header: {cells}. {advice}.")
        cells = cells + [""] * (width - len(cells))
        chosen = [cells[column] for column in columns]
        for cell in chosen:
            if isinstance(cell, DateCell):
                advice = "Format the column as text, and type it again"
                raise ValueError(f"{path}, line {line}: the spreadsheet made a date of a name ({cell}). {advice}.")
            if UNWRITABLE.search(cell.strip()):
                problem = f"{cell.strip()[:60]!r} holds a line break or a control character"
                raise ValueError(f"{path}, line {line}: {problem}. Remove it, or close a quote that was left open.")
        if [cell.strip().lower() for cell in chosen] != headings:  # joined files repeat their header
            yield line, cells


def _is_set(cell: str, column: str, path: Path, line: int) -> bool:
    if not (flag := FLAG.fullmatch(cell.strip())):
        raise ValueError(
            f"{path} needs a `label` column, or else a column of 0 and 1 for each class, but line {line} has "
            f"{cell[:60]!r} under `{column}`. Call the column of labels `label`, or leave only the flags."
        )
    return flag["set"] is not None


def _labels(path: StrPath, rows: list[SheetRow], rule: NameRule) -> tuple[list[str], np.ndarray, list[str]]:
    """(distinct files, their labels, class names). Rows for one file must agree, or be unlabelled."""
    labels, class_names = rule.number(row.label for row in rows)
    label_of: dict[str, int] = {}
    for row, label in zip(rows, labels.tolist(), strict=True):
        earlier = label_of.get(row.file, -1)
        if min(earlier, label) >= 0 and earlier != label:
            both = f"both {class_names[earlier]!r} and {row.label!r}"
            raise ValueError(f"{path}, line {row.line}: {row.file} is {both}. Keep one row.")
        label_of[row.file] = max(earlier, label)
    return list(label_of), np.array(list(label_of.values()), np.int64), class_names


def _flags(rows: list[SheetRow], rule: NameRule) -> tuple[list[str], np.ndarray, list[str]]:
    """(distinct files, their (N, C) flags, class names). A file that is listed twice has the flags of both rows."""
    position = {file: place for place, file in enumerate(dict.fromkeys(row.file for row in rows))}
    places = np.array([position[row.file] for row in rows for _ in row.names])
    labels, class_names = rule.number(name for row in rows for name in row.names)
    flags = np.zeros((len(position), len(class_names)), np.int64)
    flags[places[labels >= 0], labels[labels >= 0]] = 1
    return list(position), flags, class_names
