"""The small measured results that ship with the kit, as text: one JSON line a run, and JSON files of arrays."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from pandas.api.types import is_scalar

from combemb_lib.checks import did_you_mean
from combemb_lib.locations import RESULTS, data_dir
from combemb_lib.storage import DamagedFileError, StrPath, atomic_path

IDENTITY = ("task", "dataset", "protocol", "count_given", "profile", "preset", "label", "bits", "split", "seed")
DECIMALS = 4
FORMAT_VERSION = 1  # of these text files; models and indexes have their own


def publish(runs: pd.DataFrame, name: str, folder: StrPath = RESULTS, overwrite: bool = False) -> None:
    """Merge a sweep's finished runs into `name`.jsonl. A rerun replaces the earlier run with its `IDENTITY`.

    Runs that share an identity but not their method or settings are refused. With `overwrite`, a new run may replace
    a published one that differs so.
    """
    path = Path(folder) / f"{name}.jsonl"
    if "error" in runs:
        runs = runs[runs["error"].isna()]
    rows = [_plain(row) for row in runs.drop(columns=["error", "loaded"], errors="ignore").to_dict("records")]
    with FileLock(data_dir() / "runs" / "publish.lock"):
        earlier = {_identity(row): row for row in (_read(path) if path.exists() else [])}
        protected = {} if overwrite else dict(earlier)
        for row in rows:
            _refuse_another_experiment(row, protected.setdefault(_identity(row), row))
        _write(path, list((earlier | {_identity(row): row for row in rows}).values()))


def load_results(name: str, folder: StrPath = RESULTS, datasets: Sequence[str] = ()) -> pd.DataFrame:
    """Published runs, with the columns that `sweep` gives: all of them, or those of `datasets` in that order."""
    rows = _read(Path(folder) / f"{name}.jsonl")
    known = dict.fromkeys(row.get("dataset", "") for row in rows)
    for dataset in set(datasets) - set(known):
        raise ValueError(f"No {name} results are published for {dataset!r}. {did_you_mean(dataset, known)}")
    return as_frame([row for dataset in datasets for row in rows if row["dataset"] == dataset] if datasets else rows)


def publish_arrays(name: str, arrays: dict[str, Any], folder: StrPath = RESULTS) -> None:
    """Write a dict of arrays, lists, numbers and further dicts to `name`.json."""
    _write(Path(folder) / f"{name}.json", [_plain(arrays)])


def load_arrays(name: str, folder: StrPath = RESULTS) -> dict[str, Any]:
    """What `publish_arrays` wrote. Lists of numbers come back as arrays."""
    return _with_arrays(_read(Path(folder) / f"{name}.json")[0])


def as_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A row a run. `bits` is a whole number, missing for a method without codes."""
    frame = pd.DataFrame([_with_arrays(row) for row in rows])
    return frame.assign(bits=pd.array([row.get("bits") for row in rows], "Int64"))


def _identity(row: dict[str, Any]) -> str:
    return json.dumps([row.get(column) for column in IDENTITY])


def _refuse_another_experiment(row: dict[str, Any], other: dict[str, Any]) -> None:
    for column in "method", "overrides":
        if row.get(column) != other.get(column):
            raise ValueError(
                f"Two runs labelled {row.get('label')!r} differ in {column!r} ({other.get(column)} and "
                f"{row.get(column)}), and one would replace the other. Give each Config its own label or, to replace "
                "a published run, pass overwrite=True."
            )


def _plain(value: Any) -> Any:
    """JSON data with rounded numbers. Missing entries of a dict are left out."""
    match value:
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case dict():
            return {key: _plain(item) for key, item in value.items() if not (is_scalar(item) and pd.isna(item))}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float():
            return int(value) if value.is_integer() else round(value, DECIMALS)
    return value


def _with_arrays(value: Any) -> Any:
    match value:
        case dict():
            return {key: _with_arrays(item) for key, item in value.items()}
        case [int() | float() | list(), *_]:
            return np.array(value)
    return value


def _write(path: Path, rows: list[dict[str, Any]]) -> None:
    lines = [json.dumps({"format_version": FORMAT_VERSION} | row, separators=(",", ":")) + "\n" for row in rows]
    with atomic_path(path) as scratch:
        scratch.write_bytes("".join(lines).encode())


def _read(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        known = [other.stem for other in sorted(path.parent.glob(f"*{path.suffix}"))]
        raise FileNotFoundError(
            f"There are no published results called {path.stem!r}. {did_you_mean(path.stem, known)}"
        )
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        newest = max((row.pop("format_version") for row in rows), default=0)
    except (KeyError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged. Restore it from git or reinstall the package.") from error
    if newest > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {newest}, newer than this release's {FORMAT_VERSION}. Upgrade.")
    return rows
