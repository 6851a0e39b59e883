"""From a list of image files to a data set: every file is tried once, and those that fail are named."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from combemb_lib.datasets.decoding import PHOTO_SHAPE, image_suffixes, open_image, why_unreadable
from combemb_lib.datasets.images import ImageFiles, inspect_files

MAX_FILES = 1_000_000
UNWRITABLE = re.compile("[\x00-\x1f\ud800-\udfff]")  # characters that no spreadsheet cell gives back unchanged


class SkippedFilesWarning(UserWarning):
    """Some files were left out of a data set."""


def usable_images(
    paths: Sequence[str], source: str, side: int | None = None
) -> tuple[ImageFiles, np.ndarray, dict[str, str]]:
    """Try each of `paths`. Returns the usable files, their positions, and {path: reason} for the rest.

    side: the width and height to decode to; by default 224, or the largest image's size if that is less.
    """
    check_file_count(len(paths), source)
    skipped = {path: reason for path in paths if (reason := _obvious_problem(path))}
    limit = side or PHOTO_SHAPE[0]
    longest, unreadable = inspect_files([path for path in paths if path not in skipped], (limit, limit, 3))
    skipped, side = dict(sorted((skipped | unreadable).items())), side or min(longest, limit)
    rows = np.flatnonzero([path not in skipped for path in paths])
    if len(rows) == 0:
        examples = describe_skipped(dict(list(skipped.items())[:5]))
        raise ValueError(f"{source} has no readable images among its {len(paths):,} files.\n{examples}".strip())
    return ImageFiles([paths[row] for row in rows.tolist()], (side, side, 3)), rows, skipped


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


def _obvious_problem(path: str) -> str | None:
    """What can be found wrong without reading the whole file, which might be a long video."""
    if UNWRITABLE.search(path):
        return "its name holds a control character or is not Unicode; rename it"
    if path[path.rfind(".") :].lower() not in image_suffixes() and os.path.isfile(path):
        try:
            open_image(path).close()
        except Exception as error:  # Pillow's decoders raise many kinds on damaged files
            return why_unreadable(error)
    return None
