"""Where a collection's images come from, as its results folder remembers it."""

import os
from pathlib import Path
from typing import Any

from combemb_lib.collection.store import FILE_NAME, Store
from combemb_lib.datasets import Dataset, ImageFiles, load_dataset
from combemb_lib.storage import StrPath


def load_images(source: StrPath | Dataset, **name_rule: Any) -> Dataset:
    """A folder or sheet as a data set. A text is always a path here, never a data set's name."""
    data = load_dataset(Path(source) if isinstance(source, str) and source else source, **name_rule)
    if not isinstance(data.inputs, ImageFiles) or data.labels.ndim != 1:
        problem = f"A collection is image files with one label each, and {data.name} is not"
        raise ValueError(f"{problem}. Give a folder or CSV.")
    return data


def last_source(results: Path) -> tuple[str | None, dict[str, Any]]:
    """The path that was last opened with `results`, if any, and its keywords for `load_dataset`."""
    if not (results / FILE_NAME).is_file():
        return None, {}
    store = Store(results)
    return store.note("source"), store.note("name rule", {})


def remember_source(store: Store, path: str, name_rule: dict[str, Any]) -> None:
    store.set_note("source", path)
    store.set_note("name rule", name_rule)


def check_outside(path: Path, data: Dataset) -> None:
    """Refuse to write among the owner's images."""
    folders = set(map(os.path.dirname, data.inputs.paths))  # type: ignore[union-attr]
    for folder in ({Path(folder).resolve() for folder in folders} | {data.root}) & {path, *path.parents}:
        raise ValueError(f"{path} is within {folder}, which holds your images. Choose a place outside it.")
