"""A folder of images, labelled by the folders that they lie in."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from combemb_lib.datasets.dataset import Dataset
from combemb_lib.datasets.files import usable_images
from combemb_lib.datasets.locating import list_files
from combemb_lib.datasets.names import NameRule, tidy_name

_ENDING = r"[ _-]?(set|data|images|imgs|photos|split|\d+)?"
LABELLED = re.compile(rf"_?(label+ed|sorted|classified){_ENDING}", re.IGNORECASE)
PART = re.compile(rf"(?P<prefix>.*[ _-]|)(?P<kind>train|val|test)(ing|id|idation)?{_ENDING}", re.IGNORECASE)


def read_folder(root: Path, rule: NameRule) -> Dataset:
    """Every image below `root`. Its class is the path of its folder, such as "birds/wren"; a loose one has none.

    Folders that divide the data (`train`, `test_set`, `labelled`) or that wrap all of it are not part of a name.
    """
    images, _, skipped = usable_images(list_files(root), str(root))
    folder_of = [path.rpartition(os.sep)[0] or os.sep for path in images.paths]
    below_root = {folder: tuple(map(tidy_name, Path(folder).relative_to(root).parts)) for folder in set(folder_of)}
    meanings = _interpret(below_root, rule)
    labels, class_names = rule.number(meanings[folder][0] for folder in folder_of)
    is_train = np.array([meanings[folder][1] for folder in folder_of])
    return Dataset(images, labels, class_names, root.name, None if is_train.all() else is_train, skipped, root)


def _interpret(paths: dict[str, tuple[str, ...]], rule: NameRule) -> dict[str, tuple[str, bool]]:
    """{folder: (name, whether it is training data)}, from each folder's path below the root."""
    children = defaultdict(set)
    for path in paths.values():
        for depth, name in enumerate(path):
            children[path[:depth]].add(name)
    dividers = {parent: _dividers(names, parent, rule) for parent, names in children.items()}
    wrappers = len(os.path.commonprefix(list(paths.values())))
    if all(len(path) == wrappers for path in paths.values()):
        wrappers -= 1  # a lone folder of images is a class

    meanings = {}
    for folder, path in paths.items():
        kept, is_train = [], True
        for depth, name in enumerate(path):
            if name in dividers[path[:depth]]:
                is_train &= dividers[path[:depth]][name]
            elif depth >= wrappers or rule.means_unlabelled(name):
                kept.append(name)
        meanings[folder] = "/".join(kept), is_train
    return meanings


def _dividers(siblings: set[str], parent: tuple[str, ...], rule: NameRule) -> dict[str, bool]:
    """{name: whether it holds training data} of the sibling folders that divide the data rather than name a class.

    Among `car` and `boat`, `train` is a class. Beside `test`, or alone, it is a part of the data.
    So is `seg_train` beside `seg_test`, but not `steam train` beside `blood test`.
    """
    candidates = siblings.difference(rule.keep_names, rule.unlabelled)
    parts = {name: match for name in candidates if (match := PART.fullmatch(name))}
    kinds = defaultdict(set)
    for match in parts.values():
        kinds[match["prefix"].lower()].add(match["kind"].lower())

    dividers = dict.fromkeys(filter(LABELLED.fullmatch, candidates), True)
    for name, match in parts.items():
        alone = all(other == name or rule.means_unlabelled(other) for other in siblings)
        plain = not match["prefix"] or parent[-1:] == (name,)  # unzipping often doubles a folder
        if len(kinds[match["prefix"].lower()]) > 1 or (alone and plain):
            dividers[name] = match["kind"].lower() == "train"
    return dividers
