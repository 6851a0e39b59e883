"""Contact sheets of the classes that a round proposes. A tile's caption is its row in the round's spreadsheet."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from combemb_lib.collection import Round
from combemb_lib.datasets import Dataset
from combemb_lib.plots.images import plot_contact_sheet
from combemb_lib.plots.style import png_bytes
from combemb_lib.storage import atomic_path

COLUMNS, PER_SHEET = 10, 100


def plot_collection(data: Dataset) -> Figure:
    """A random row of images for each of the first 12 classes, and one of the unlabelled images."""
    names = dict(enumerate(data.class_names[:12])) | {-1: "unlabelled"}
    groups = {label: np.random.default_rng(0).permutation(np.flatnonzero(data.labels == label)) for label in names}
    titles = [f"{names[label]} ({len(rows)})" for label, rows in groups.items()]
    return plot_contact_sheet(data.inputs, [rows[:COLUMNS] for rows in groups.values()], titles)


def plot_proposals(result: Round, names: Sequence[str] | None = None) -> Figure:
    """A row for each suggested class, from its surest image to its least sure. By default, the 12 largest new ones."""
    names = result.new_classes[:12] if names is None else names
    rows = [result.members(name, COLUMNS) for name in names]
    titles = [f"{name} ({len(result.members(name))})" for name in names]
    return plot_contact_sheet(result.data.inputs, rows, titles, _captions(result, rows))


def plot_group(result: Round, shown: np.ndarray, captions: bool = True) -> Figure:
    """The images of the rows `shown`, in reading order."""
    rows = np.split(shown, range(COLUMNS, len(shown), COLUMNS))
    return plot_contact_sheet(result.data.inputs, rows, captions=_captions(result, rows) if captions else None)


def save_contact_sheets(result: Round) -> list[Path]:
    """Write a PNG for each new class into the round's folder."""
    paths = [result.folder / f"{name.replace(' ', '-')}.png" for name in result.new_classes]
    for name, path in zip(result.new_classes, paths, strict=True):
        with atomic_path(path) as scratch:
            scratch.write_bytes(png_bytes(plot_group(result, result.members(name, PER_SHEET))))
    return paths


def _captions(result: Round, rows: Sequence[np.ndarray]) -> list[list[str]]:
    return [[f"row {number}" for number in result.sheet_rows[row]] for row in rows]
