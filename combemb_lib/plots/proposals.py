"""Pictures of a collection: its files, the progress of sorting it, and the classes that a round proposes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from combemb_lib.collection import Round
from combemb_lib.datasets import Dataset, ImageFiles
from combemb_lib.plots.images import plot_contact_sheet
from combemb_lib.plots.style import BLUE, GREY, VERMILION, paper_style, png_bytes, subplots
from combemb_lib.storage import StrPath, atomic_path

COLUMNS, PER_SHEET = 10, 100


def plot_collection(data: Dataset) -> Figure:
    """A random row of images for each of the first 12 classes, and one of the unlabelled images."""
    names = dict(enumerate(data.class_names[:12])) | {-1: "unlabelled"}
    groups = {label: np.random.default_rng(0).permutation(np.flatnonzero(data.labels == label)) for label in names}
    titles = [f"{names[label]} ({len(rows)})" for label, rows in groups.items()]
    return plot_contact_sheet(data.inputs, [rows[:COLUMNS] for rows in groups.values()], titles)


def plot_files(paths: Iterable[StrPath], captions: Iterable[object] | None = None, columns: int = 8) -> Figure:
    """Image files in reading order, such as the `path` column of a table. A missing caption is left blank."""
    files = ImageFiles(paths)
    rows = np.split(np.arange(len(files)), range(columns, len(files), columns))
    texts = None if captions is None else pd.Series(list(captions), dtype=object).fillna("").astype(str)
    return plot_contact_sheet(files, rows, captions=None if texts is None else [texts[row].tolist() for row in rows])


@paper_style()
def plot_progress(history: pd.DataFrame) -> Figure:
    """What `play_owner` returns: the images still unconfirmed, and still wrong, against her actions."""
    figure, ax = subplots()
    ax.plot(history.actions, history.unconfirmed, color=GREY, linestyle=":", label="unconfirmed")
    ax.plot(history.actions, history.wrong, color=VERMILION, label="of those, wrong or unnamed")
    ax.plot(history.actions, history.expected_wrong, color=BLUE, linestyle="--", label="the grid's estimate of that")
    ax.set(xlabel="Actions of a simulated owner", ylabel="Images", xlim=0, ylim=0)
    ax.legend()
    return figure


def plot_proposals(result: Round, names: Sequence[str] | None = None) -> Figure:
    """A row for each suggested class, likeliest image first. By default, the 12 largest new ones.

    A tile's caption is its row in the round's sheet.
    """
    names = result.new_classes[:12] if names is None else names
    rows = [result.members(name, COLUMNS) for name in names]
    titles = [f"{name} ({len(result.members(name))})" for name in names]
    return plot_contact_sheet(result.data.inputs, rows, titles, _captions(result, rows))


def save_contact_sheets(result: Round) -> list[Path]:
    """Write a PNG for each new class into the round's folder."""
    paths = [result.folder / f"{name.replace(' ', '-')}.png" for name in result.new_classes]
    for name, path in zip(result.new_classes, paths, strict=True):
        shown = result.members(name, PER_SHEET)
        with atomic_path(path) as scratch:
            scratch.write_bytes(png_bytes(plot_files(result.paths[shown], _captions(result, [shown])[0], COLUMNS)))
    return paths


def _captions(result: Round, rows: Sequence[np.ndarray]) -> list[list[str]]:
    return [[f"row {number}" for number in result.sheet_rows[row]] for row in rows]
