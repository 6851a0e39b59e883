"""Partly labelled folders for trying the workflow offline, and a simulated owner who knows the answers."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from combemb_lib.backbones import DINOV2, DINOV2_INT8
from combemb_lib.collection.collection import Collection
from combemb_lib.collection.rounds import Round
from combemb_lib.collection.sorter.offers import page_cost
from combemb_lib.datasets import ImageFiles, load_dataset, open_set_split
from combemb_lib.datasets.features import remember_features
from combemb_lib.storage import StrPath, atomic_path

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
UNNAMED_DIGITS = (0, 3, 7)

UNNAMED_GROCERIES = ("carrot", "kiwi", "lemon", "milk", "red pepper")
ONLY_TOMORROW = "pineapple"
LABELS_EACH = 6
MISFILED = {"banana": "cucumber", "tomato": "orange"}  # one photograph of each lies in the other's folder


def write_demonstration(folder: StrPath, count: int = 600) -> dict[str, str]:
    """Fill `folder` with class folders for seven digits, an `unlabelled` one with all ten, and one damaged file.

    Files that are already there are left alone. Returns the answers: {file name: its digit's name}.
    """
    folder, digits, answers = Path(folder).expanduser(), load_dataset("digits"), {}
    labelled = open_set_split(digits.labels[:count], UNNAMED_DIGITS).labelled
    for row, (pixels, label) in enumerate(zip(np.asarray(digits.inputs)[:count], digits.labels, strict=False)):
        path = folder / (DIGITS[label] if row in labelled else "unlabelled") / f"scan-{row:04}.png"
        answers[path.name] = DIGITS[label]
        _save(255 - pixels[..., 0], path)
    (folder / "unlabelled" / "empty.png").touch()
    return answers


def write_groceries(folder: StrPath) -> dict[str, str]:
    """Write the shipped shop photographs as `folder`/photos, partly and imperfectly sorted, and `folder`/tomorrow.

    The files are thumbnails, and the cache is given the features of the full photographs, so nothing is downloaded.
    Once written, the folders are yours to change. Returns the answers: {file name: its class}.
    """
    folder, data = Path(folder).expanduser(), load_dataset("groceries")
    order, pictures = np.random.default_rng(0).permutation(len(data)), np.asarray(data.pictures)
    paths, met = {}, dict.fromkeys(data.class_names, 0)
    for number, row in enumerate(order):
        name = data.class_names[data.labels[row]]
        if place := _place(name, met[name]):
            paths[row] = folder / place / f"IMG_{number:04}.png"
        met[name] += 1
    if not (finished := folder / ".written").exists():
        for row, path in paths.items():
            _save(pictures[row], path)
        finished.touch()
    rows = np.array([row for row, path in paths.items() if path.exists()], int)
    files = ImageFiles([paths[row] for row in rows], pictures.shape[1:])
    unchanged = (np.asarray(files) == pictures[rows]).all(axis=(1, 2, 3))
    for backbone in DINOV2, DINOV2_INT8:
        remember_features(files[unchanged], backbone, np.asarray(data.inputs)[rows[unchanged]])
    return {path.name: data.class_names[data.labels[row]] for row, path in paths.items()}


def play_owner(photos: Collection, answers: Mapping[str, str]) -> pd.DataFrame:
    """Sort `photos` to the end without a mistake, and return a row for the start and for each page.

    She names a page after its commonest class. Enter is one action, a typed name two, and each click one.
    `wrong` counts the unconfirmed images whose suggestion is wrong or missing, which `expected_wrong` estimates.
    """
    catalogue, history, actions = photos.catalogue, [], 0
    right_names = np.array([answers[Path(path).name] for path in catalogue.paths[catalogue.files]], object)
    while True:
        sorter, state = photos.adviser.sorter, catalogue.state
        unconfirmed = (state.y < 0) & state.is_kept
        wrong = unconfirmed & (catalogue.spell(sorter.suggestions) != right_names)
        history.append((actions, unconfirmed.sum(), wrong.sum(), sorter.expected_wrong))
        paths, offer = photos.next_page()
        if not paths:
            return pd.DataFrame(history, columns=["actions", "unconfirmed", "wrong", "expected_wrong"])
        truth = pd.Series({path: answers[Path(path).name] for path in paths})
        name = offer if offer in set(truth.mode()) else truth.mode()[0]
        yes, no = truth.index[truth == name], truth.index[truth != name]
        actions += int(page_cost(len(paths), np.array(len(yes)), np.array(name != offer)))
        photos.name(yes, name, unticked=no)


def correct_some(result: Round, answers: Mapping[str, str], per_group: int = 10) -> Path:
    """Play the owner in a spreadsheet: label a few images of each group, evenly spread. Returns the corrected sheet."""
    groups = (result.members(name, per_group) for name in result.new_classes + result.data.class_names)
    return result.save_review({row: answers[Path(result.paths[row]).name] for rows in groups for row in rows})


def _place(name: str, position: int) -> str | None:
    """The folder of a class's photograph number `position`, if it is used."""
    if name == ONLY_TOMORROW:
        return "tomorrow" if position < 3 else None
    if position == 0:
        return "tomorrow"
    if position == 1 and name in MISFILED:
        return f"photos/{MISFILED[name]}"
    return f"photos/{name if position <= LABELS_EACH and name not in UNNAMED_GROCERIES else 'unlabelled'}"


def _save(pixels: np.ndarray, path: Path) -> None:
    if not path.exists():
        with atomic_path(path) as scratch:
            Image.fromarray(pixels).save(scratch)
