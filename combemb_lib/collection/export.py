"""Write a collection out as class folders. No file is ever replaced."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from combemb_lib.collection.sheets import Line
from combemb_lib.datasets.images import progress
from combemb_lib.storage import atomic_path

CONFIRMED, SUGGESTED, UNLABELLED = "confirmed", "suggested", "unlabelled"
# What some file system forbids or hides: certain characters, dots at either end, and Windows' device names.
UNSAFE = re.compile(r'[<>:"\\|?*\x00-\x1f]|^\.|\.$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
MAX_FOLDER_BYTES = 200


def export_folders(paths: Iterable[str], lines: Iterable[Line], destination: Path, links: bool) -> None:
    """Copy or link each of `paths` to confirmed/NAME, suggested/NAME or unlabelled, below `destination`.

    The same export can be repeated, or resumed. A different one is refused, since its leftovers would be mislabelled.
    """
    source_of = _lay_out(paths, lines, destination)
    for part in CONFIRMED, SUGGESTED, UNLABELLED:
        for file in (destination / part).rglob("[!.]*"):
            if not file.is_dir() and not (file in source_of and _is_same(file, source_of[file])):
                raise FileExistsError(
                    f"{destination} holds {file}, which is not part of this export. Choose a new folder."
                )
    for file, source in progress(source_of.items(), "Exporting"):
        if file.exists():
            continue
        if links:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.symlink_to(source)
        else:
            with atomic_path(file) as scratch:
                shutil.copyfile(source, scratch)
                os.utime(scratch, (os.path.getmtime(source),) * 2)


def _lay_out(paths: Iterable[str], lines: Iterable[Line], destination: Path) -> dict[Path, str]:
    """{new file: its source}. Names that would collide, on any file system, are numbered."""
    taken: dict[str, int] = {}
    folders, source_of = {"": Path()}, {}
    for path, line in zip(paths, lines, strict=True):
        if line.suggestion not in folders:
            *parents, last = (_safe(part) for part in line.suggestion.split("/"))
            folders[line.suggestion] = _claim(Path(*parents), last, "", taken)
        part = CONFIRMED if line.label else SUGGESTED if line.suggestion else UNLABELLED
        stem, suffix = os.path.splitext(os.path.basename(path))
        source_of[_claim(destination / part / folders[line.suggestion], stem, suffix, taken)] = path
    return source_of


def _safe(name: str) -> str:
    short = name.encode()[:MAX_FOLDER_BYTES].decode(errors="ignore").strip()
    return UNSAFE.sub("_", short) or "_"


def _claim(folder: Path, stem: str, suffix: str, taken: dict[str, int]) -> Path:
    """`taken` counts the claims on each path."""
    path = first = folder / f"{stem}{suffix}"
    while str(path).casefold() in taken:
        taken[str(first).casefold()] += 1
        path = folder / f"{stem} ({taken[str(first).casefold()]}){suffix}"
    taken[str(path).casefold()] = 1
    return path


def _is_same(file: Path, source: str) -> bool:
    return file.exists() and filecmp.cmp(file, source, shallow=False)
