"""A folder of images, labelled by the folders that they lie in."""

import os
import stat
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np

from combemb_lib.datasets.dataset import Dataset, number_classes
from combemb_lib.datasets.files import check_file_count, usable_images

SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin", "lost+found"}
UNLABELLED_NAMES = {"unlabelled", "unlabeled"}
LABELLED_NAMES = {"labelled", "labeled"}
TRAINING_NAMES = {"train", "training"}
PART_NAMES = TRAINING_NAMES | {"val", "valid", "validation", "test", "testing"}


def read_folder(root: Path) -> Dataset:
    """Every image below `root`. Its class is the path of its folder, such as "birds/wren".

    Loose images, and those anywhere below an `unlabelled` folder, have no class. Folders that divide the data
    (`train`, `val`, `test`, `labelled`) or that wrap all of it are not part of a class's name.
    """
    images, _, skipped = usable_images(_list_files(root), str(root))
    folder_of = [os.path.dirname(path) for path in images.paths]
    meanings = _interpret({folder: Path(folder).relative_to(root).parts for folder in set(folder_of)})
    labels, class_names = number_classes(meanings[folder][0] for folder in folder_of)
    is_train = np.array([meanings[folder][1] for folder in folder_of])
    return Dataset(images, labels, class_names, root.name, None if is_train.all() else is_train, skipped, root)


def _list_files(root: Path) -> list[str]:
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
                    if os.path.isdir(entry):
                        pending.append((entry.path, parents | {real}))
                    else:
                        paths.append(entry.path)
                    check_file_count(len(paths) + len(pending), str(root))
        except OSError:
            paths.append(folder)  # so that it is listed among the skipped
    return sorted(paths)


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name.lower() in SYSTEM_NAMES:
        return True
    return os.name == "nt" and bool(entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN)  # type: ignore[attr-defined]


def _interpret(parts_of: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, bool]]:
    """{folder: (class name, whether it is training data)}, from each folder's path below the root."""
    children = defaultdict(set)
    for parts in parts_of.values():
        for depth, part in enumerate(parts):
            children[parts[:depth]].add(part.lower())
    wrappers = os.path.commonprefix(list(parts_of.values()))
    if all(len(parts) == len(wrappers) for parts in parts_of.values()):
        wrappers = wrappers[:-1]  # a lone folder of images is a class

    def divides(parent: tuple[str, ...], name: str) -> bool:
        """Among `car` and `boat`, `train` is a class. Beside `test`, or alone, it is a part of the data."""
        siblings = children[parent]
        alone = len(siblings) - len(siblings & UNLABELLED_NAMES) == 1
        return name in LABELLED_NAMES or (name in PART_NAMES and (alone or len(siblings & PART_NAMES) > 1))

    meanings = {}
    for folder, parts in parts_of.items():
        lower = [part.strip().lower() for part in parts]
        dividers = {depth for depth, name in enumerate(lower) if divides(parts[:depth], name)}
        kept = [part.strip() for depth, part in enumerate(parts) if depth >= len(wrappers) and depth not in dividers]
        name = "" if UNLABELLED_NAMES & set(lower) else unicodedata.normalize("NFC", "/".join(kept))
        meanings[folder] = name, not any(lower[depth] in PART_NAMES - TRAINING_NAMES for depth in dividers)
    return meanings
