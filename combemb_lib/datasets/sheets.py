"""CSV files of paths and labels, read as spreadsheets and people save them, and written so that both come back."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from combemb_lib.datasets.dataset import Dataset, number_classes
from combemb_lib.datasets.files import UNWRITABLE, check_file_count, locate, usable_images
from combemb_lib.storage import StrPath, atomic_path

MAX_SHEET_BYTES = 500 * 2**20
MAX_ROWS_ABOVE_HEADER = 50
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Text that a spreadsheet would run as a formula, or rewrite as a number, a date or a truth value.
NOT_KEPT_AS_TEXT = re.compile(
    rf"[=+\-@＝＋－＠].*|true|false|[$(.]?\d[\d .,:/%e)+-]*|\d+[ /-]?(am|pm|({MONTHS})[a-z]*)[\d ,/-]*"
    rf"|({MONTHS})[a-z]*[ /-]?\d[\d ,/-]*",
    re.IGNORECASE | re.DOTALL,
)


def read_sheet(path: Path) -> Dataset:
    """The images that a CSV lists, with its labels."""
    label_of = read_labels(path)
    images, _, skipped = usable_images(list(label_of), f"{path} (whose paths count from its own folder)")
    labels, class_names = number_classes(label_of[file] for file in images.paths)
    return Dataset(images, labels, class_names, path.stem, skipped=skipped)


def read_labels(path: StrPath) -> dict[str, str]:
    """{absolute file name: label} from the `path` and `label` columns. Labels stay as typed; "" is unlabelled."""
    path = Path(path).expanduser()
    folder, label_of = str(path.parent.resolve()), dict[str, str]()
    for line, typed_path, typed_label in _rows(path):
        label = unicodedata.normalize("NFC", _unprotect(typed_label.strip()))
        if not typed_path.strip():
            if label:
                raise ValueError(f"{path}, line {line}: the label {label!r} has no path. Add one, or delete the row.")
            continue
        file = locate(folder, _unprotect(typed_path))
        earlier = label_of.get(file)
        if earlier and label and earlier != label:
            raise ValueError(f"{path}, line {line}: {typed_path} is both {earlier!r} and {label!r}. Keep one row.")
        label_of[file] = earlier or label
        check_file_count(len(label_of), str(path))
    return label_of


def write_sheet(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[str | int]]) -> None:
    """Write a CSV. Text that a spreadsheet would not keep as text gets an apostrophe, which `read_labels` removes."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        # Quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside a cell.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(header)
        writer.writerows([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def as_text_cell(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it as a formula or rewrite it as a number or a date."""
    return f"'{text}" if NOT_KEPT_AS_TEXT.fullmatch(text.lstrip("' \t\r\n")) else text


def _unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and as_text_cell(text[1:]) == text else text


def _rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """(line number, path cell, label cell) for each row below the header."""
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise ValueError(f"{path} is larger than {MAX_SHEET_BYTES // 2**20} MB, the limit for a CSV. Split it.")
    try:
        text = io.StringIO(path.read_text(encoding="utf-8-sig"))
        reader, header = _find_header(text, path)
        columns = header.index("path"), header.index("label")
        for row in reader:
            where = f"{path}, line {reader.line_num}"
            if any(cell.strip() for cell in row[len(header) :]):
                raise ValueError(f"{where} has more cells than the header: {row}. Put quotes round a name with commas.")
            file, label = (row[column] if column < len(row) else "" for column in columns)
            for cell in filter(UNWRITABLE.search, (file.strip(), label.strip())):
                problem = f"{cell[:60]!r} holds a line break or a control character"
                raise ValueError(f"{where}: {problem}. Remove it, or close a quote that was left open.")
            if (file.strip().lower(), label.strip().lower()) != ("path", "label"):  # joined files repeat their header
                yield reader.line_num, file, label
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not UTF-8 text (see byte {error.start}). Save it as "CSV UTF-8".') from error
    except csv.Error as error:
        raise ValueError(f"{path} is not a readable CSV file: {error}. Look for a quote left open.") from error


def _find_header(text: io.StringIO, path: Path) -> tuple[Any, list[str]]:
    """A reader placed after the header. The separator is the one under which a header appears."""
    for separator in ",;\t|":
        text.seek(0)
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        for row in islice(reader, MAX_ROWS_ABOVE_HEADER):
            header = [cell.strip().lower() for cell in row]
            if "path" in header and "label" in header:
                if header.count("path") + header.count("label") > 2:
                    raise ValueError(f"{path} has two `path` or two `label` columns. Rename one of them.")
                return reader, header
    text.seek(0)
    raise ValueError(f"{path} needs a header with the columns `path` and `label`; it begins {text.readline(80)!r}.")
