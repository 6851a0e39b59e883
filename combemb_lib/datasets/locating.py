"""Finding files: all those below a folder, and those that the cells of a sheet mean."""

import os
import re
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from combemb_lib.datasets.decoding import image_suffixes
from combemb_lib.datasets.files import check_file_count

SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin", "lost+found"}
LABEL_STUDIO_ADDRESS = re.compile(r"/data/(?:upload/\d+/(?:[0-9a-f]{8}-)?|local-files/\?d=)(.+)")


def list_files(root: Path) -> list[str]:
    """Sorted paths, without hidden and system files. Links are followed, unless they lead back to a parent."""
    paths: list[str] = []
    pending = [(str(root), frozenset[str]())]
    while pending:
        folder, parents = pending.pop()
        if (real := os.path.realpath(folder)) in parents:
            continue
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if _is_hidden(entry):
                        continue
                    if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # only links need a stat
                        pending.append((entry.path, parents | {real}))
                    else:
                        paths.append(entry.path)
                    check_file_count(len(paths) + len(pending), str(root))
        except OSError:
            paths.append(folder)  # so that it is listed among the skipped
    return sorted(paths)


def locate_files(sheet: Path, cells: Sequence[str], search_below: bool = True) -> list[str]:
    """The absolute name of the file that each cell means. One that is not found keeps the name that was typed.

    Paths count from the sheet's folder. Backslashes, stray spaces, the encoding of accents, and a file name's case
    or missing suffix are forgiven. If no cell is found so, they are sought as the ends of paths in its subfolders.
    """
    folder = str(sheet.parent.resolve())
    tidy = [cell.strip().replace("\\", "/") for cell in cells]

    def absolute(spelling: str) -> str:
        return os.path.abspath(os.path.join(folder, os.path.expanduser(spelling)))

    @cache
    def images_in(directory: str) -> dict[str, list[str]]:
        names = os.listdir(directory) if os.access(directory, os.R_OK) and os.path.isdir(directory) else []
        return _by_name(os.path.join(directory, name) for name in names)

    def nearby(typed: str, cell: str) -> list[str]:
        for spelling in (typed, cell, unicodedata.normalize("NFC", cell), unicodedata.normalize("NFD", cell)):
            if os.path.isfile(file := absolute(spelling)):
                return [file]
        directory, name = os.path.split(absolute(cell))
        return images_in(directory).get(_fold(name), [])

    matches = list(map(nearby, cells, tidy))
    if search_below and not any(matches):
        matches = _search_below(sheet, tidy)
    for cell, found in zip(tidy, matches, strict=True):
        if len(found) > 1:
            raise ValueError(f"{sheet}: {cell!r} could be {' or '.join(sorted(found)[:2])}. Give its whole path.")
    return [found[0] if found else absolute(cell) for cell, found in zip(tidy, matches, strict=True)]


def _search_below(sheet: Path, cells: list[str]) -> list[list[str]]:
    """The images whose paths end in each cell. For train.csv, those in train/ go before those in test/."""
    ends = [unquote(address[1]) if (address := LABEL_STUDIO_ADDRESS.fullmatch(cell)) else cell for cell in cells]
    if all(map(os.path.isabs, ends)):
        return [[] for _ in cells]
    root = sheet.parent.resolve()
    images, own_folder = _by_name(list_files(root)), _fold(os.path.join(root, sheet.stem))
    matches = []
    for end in ends:
        folders, _, name = _fold(end).rpartition("/")
        found = images.get(name, [])
        if folders:
            found = [file for file in found if _fold(os.path.dirname(file)).endswith(f"/{folders}")]
        matches.append([file for file in found if _fold(file).startswith(own_folder)] or found)
    return matches


def _by_name(files: Iterable[str]) -> dict[str, list[str]]:
    """Image files under their folded names, with and without the suffix."""
    index = defaultdict(list)
    for file in files:
        stem, suffix = os.path.splitext(_fold(os.path.basename(file)))
        if suffix in image_suffixes():
            index[stem].append(file)
            index[stem + suffix].append(file)
    return index


def _fold(path: str) -> str:
    return unicodedata.normalize("NFC", path).lower().replace("\\", "/")


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name.lower() in SYSTEM_NAMES:
        return True
    return os.name == "nt" and bool(entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN)  # type: ignore[attr-defined]
