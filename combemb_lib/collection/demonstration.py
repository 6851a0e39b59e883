"""A small partly labelled folder, made from scikit-learn's digits, for trying the workflow offline."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from combemb_lib.collection.rounds import Round
from combemb_lib.datasets import load_dataset, open_set_split
from combemb_lib.discovery import cluster_accuracy
from combemb_lib.storage import StrPath, atomic_path

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
NEVER_LABELLED = (0, 3, 7)


def write_demonstration(folder: StrPath, count: int = 600) -> dict[str, str]:
    """Fill `folder` with class folders for seven digits, an `unlabelled` one with all ten, and one damaged file.

    Files that are already there are left alone. Returns the answers: {file name: its digit's name}.
    """
    folder, digits, answers = Path(folder).expanduser(), load_dataset("digits"), {}
    labelled = open_set_split(digits.labels[:count], NEVER_LABELLED).labelled
    for row, (pixels, label) in enumerate(zip(np.asarray(digits.inputs)[:count], digits.labels, strict=False)):
        path = folder / (NAMES[label] if row in labelled else "unlabelled") / f"scan-{row:04}.png"
        answers[path.name] = NAMES[label]
        if not path.exists():
            with atomic_path(path) as scratch:
                Image.fromarray(255 - pixels[..., 0]).save(scratch)
    (folder / "unlabelled" / "empty.png").touch()
    return answers


def correct_some(result: Round, answers: Mapping[str, str], per_group: int = 10) -> Path:
    """Play the owner: label a few images of each group, from surest to least sure. Returns the corrected sheet."""
    groups = (result.members(name, per_group) for name in result.new_classes + result.data.class_names)
    return result.save_review({row: answers[Path(result.paths[row]).name] for rows in groups for row in rows})


def share_right(result: Round, answers: Mapping[str, str], rows: np.ndarray) -> float:
    """The share of `rows` that lie in their class's group, under the best matching of groups to classes."""
    truth = np.unique([answers[Path(path).name] for path in result.paths[rows]], return_inverse=True)[1]
    return cluster_accuracy(truth, np.unique(result.suggestions[rows], return_inverse=True)[1], [0]).all
