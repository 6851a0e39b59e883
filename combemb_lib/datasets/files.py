"""From a list of image files to a data set: every file is tried once, and those that fail are named."""

import os
import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from combemb_lib.datasets.images import PHOTO_SHAPE, ImageFiles, why_unreadable

MAX_FILES = 1_000_000
UNWRITABLE = re.compile("[\x00-\x1f\ud800-\udfff]")  # characters that no spreadsheet cell gives back unchanged


class SkippedFilesWarning(UserWarning):
    """Some files were left out of a data set."""


def usable_images(
    paths: Sequence[str], source: str, side: int | None = None
) -> tuple[ImageFiles, np.ndarray, dict[str, str]]:
    """Decode `paths` into the cache. Returns the usable files, their positions, and {path: reason} for the rest.

    side: the width and height to decode to; by default 224, or the largest image's size if that is less.
    """
    check_file_count(len(paths), source)
    suffixes = Image.registered_extensions()
    skipped = {path: reason for path in paths if (reason := _obvious_problem(path, suffixes))}
    candidates = [path for path in paths if path not in skipped]
    side = side or _largest_side(candidates, limit=PHOTO_SHAPE[0])
    skipped |= ImageFiles(candidates, (side, side, 3)).unreadable()
    skipped = dict(sorted(skipped.items()))
    rows = np.flatnonzero([path not in skipped for path in paths])
    if len(rows) == 0:
        examples = describe_skipped(dict(list(skipped.items())[:5]))
        raise ValueError(f"{source} has no readable images among its {len(paths):,} files.\n{examples}".strip())
    return ImageFiles([paths[row] for row in rows.tolist()], (side, side, 3)), rows, skipped


def locate(folder: str, typed: str) -> str:
    """The file that a typed path means. Backslashes, stray spaces and the two encodings of accents are forgiven."""
    tidy = typed.strip().replace("\\", "/")
    for spelling in (typed, tidy, unicodedata.normalize("NFC", tidy), unicodedata.normalize("NFD", tidy)):
        if os.path.isfile(file := os.path.abspath(os.path.join(folder, os.path.expanduser(spelling)))):
            return file
    return os.path.abspath(os.path.join(folder, os.path.expanduser(tidy)))


def check_file_count(count: int, source: str) -> None:
    if count > MAX_FILES:
        raise ValueError(f"{source} has more than {MAX_FILES:,} files, which is the limit. Choose a part of it.")


def describe_skipped(skipped: Mapping[str, str]) -> str:
    """One line per file: its name, and why it was left out."""
    lines = "\n".join(f"  {path}: {reason}" for path, reason in skipped.items())
    return lines.encode(errors="backslashreplace").decode()


def warn_of_skipped(skipped: Mapping[str, str]) -> None:
    if skipped:
        warnings.warn(f"Skipped {len(skipped):,} file(s):\n{describe_skipped(skipped)}", SkippedFilesWarning, 3)


def _obvious_problem(path: str, image_suffixes: Mapping[str, str]) -> str | None:
    """What can be found wrong without reading the whole file, which might be a long video."""
    if UNWRITABLE.search(path):
        return "its name holds a control character or is not Unicode; rename it"
    if not os.path.isfile(path):
        return "a folder that cannot be read as an image" if os.path.isdir(path) else "no such file"
    try:
        with open(path, "rb") as file:
            if os.path.splitext(path)[1].lower() not in image_suffixes:
                Image.open(file)
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        return why_unreadable(error)
    return None


def _largest_side(paths: Sequence[str], limit: int) -> int:
    largest = 1
    for path in paths:
        with suppress(Exception), Image.open(path) as image:  # decoding reports the files that fail here
            largest = max(largest, *image.size)
        if largest >= limit:
            return limit
    return largest
