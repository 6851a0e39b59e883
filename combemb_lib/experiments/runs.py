"""`run`: train and score one `Config`, or load what an identical run left.

A run's folder is named by a hash of all that shapes the model. It holds the model, checkpoints while training, and a
file for each way of scoring it. Files appear whole or not at all, and a damaged one is simply made again.
"""

import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from combemb_lib import storage
from combemb_lib.datasets import Dataset, Split
from combemb_lib.devices import describe_device
from combemb_lib.experiments.config import Config, as_text, class_count
from combemb_lib.experiments.scoring import grouping_scores, retrieval_scores
from combemb_lib.identity import identity_of
from combemb_lib.locations import CHECKOUT, data_dir
from combemb_lib.methods import Method, load_model
from combemb_lib.training import Callback


@dataclass(repr=False, eq=False)
class Result:
    """`record` holds the settings, version, hardware and seconds. `loaded` says that nothing had to be computed."""

    config: Config
    data: Dataset
    split: Split
    folder: Path
    loaded: bool
    scores: dict[str, float]
    curves: dict[str, np.ndarray]
    record: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def model(self) -> Method:
        """The fitted estimator, read on first use (and trained again if its file has gone)."""
        model = self.config.build(self.data)
        folder = _folder(model, self.data, self.split)
        if cached := _cached_model(model, folder):
            return cached[0]
        with _locked(folder):
            return _fitted(model, self.data, self.split, folder, None)[0]

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {round(value, 3):g}" for name, value in self.scores.items())
        return f"<Result of {self.record['label']} on {self.record['dataset']}: {scores}>"


def run(config: Config, callback: Callback | None = None) -> Result:
    """Fit `config`'s method and score it. A finished run is loaded, and an interrupted one resumes."""
    data, split = config.load()
    if config.task == "retrieval" and not len(split.query):
        raise ValueError(f"The split of {data.name} has no queries. It needs a novel class with two images or more.")
    model, fitted = config.build(data), None
    folder = _folder(model, data, split)
    n_classes = class_count(data) if config.count_given else None
    score = retrieval_scores if config.task == "retrieval" else partial(grouping_scores, n_classes=n_classes)
    path = folder / f"{config.task}-{identity_of(data.labels, split, score)}.safetensors"

    if (stored := read_cached(path, "result")) is None:  # reading needs no lock, so a read-only cache still serves
        with _locked(folder):
            if (stored := read_cached(path, "result")) is None:  # another process may just have finished it
                fitted, cost = _fitted(model, data, split, folder, callback)
                scores, curves = score(fitted, data.inputs, data.labels, split)
                stored = {"scores": {name: float(value) for name, value in scores.items()}, "curves": curves}
                stored["record"] = cost
                keep(lambda: storage.save(path, "result", stored))

    record = config.replace(dataset=data).describe() | stored["record"]
    result = Result(config, data, split, folder, fitted is None, stored["scores"], stored["curves"], record)
    if fitted is not None:
        result.model = fitted
    return result


def read_cached(path: Path, kind: str) -> Any:
    """What a cache file holds, or None if it is missing or damaged."""
    with suppress(FileNotFoundError, storage.DamagedFileError):
        return storage.load(path, kind)


def keep(save: Callable[[], None]) -> None:
    """Cache finished work. If it cannot be written, the caller still gets it."""
    try:
        save()
    except (OSError, TypeError) as error:
        warnings.warn(f"Finished, but not cached, so it will be computed again next time. {error}", stacklevel=3)


def _folder(model: Method, data: Dataset, split: Split) -> Path:
    return data_dir() / "runs" / model.run_key(data.inputs[split.train], split.training_labels(data.labels))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One process at a time works on a run. The system frees the lock of a process that dies."""
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        warnings.warn("Another process is computing the same run. Waiting to share its result.", stacklevel=4)
        lock.acquire()
    except OSError as error:
        advice = "Set COMBEMB_DATA to a writable folder with free space"
        raise OSError(error.errno, f"Cannot write to the cache {folder.parent}: {error.strerror}. {advice}.") from error
    try:
        for leftover in folder.rglob(".*.partial*"):  # from a writer that was killed
            leftover.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def _cached_model(unfitted: Method, folder: Path) -> tuple[Method, dict[str, Any]] | None:
    if (cost := read_cached(folder / "cost.safetensors", "cost")) is None:
        return None
    module = unfitted.backbone if isinstance(unfitted.backbone, torch.nn.Module) else None
    with suppress(FileNotFoundError, storage.DamagedFileError):
        model = load_model(folder / "model.safetensors", module)
        if type(model) is type(unfitted):  # not so if a cell has since defined another class of that name
            return model.set_params(device=unfitted.device), cost
    return None


def _fitted(
    model: Method, data: Dataset, split: Split, folder: Path, callback: Callback | None
) -> tuple[Method, dict[str, Any]]:
    """The fitted model, and a record of what it took. After a resumed fit, the seconds are those of the last part."""
    if cached := _cached_model(model, folder):
        return cached
    started, cpu_started = time.perf_counter(), time.process_time()
    model.fit(data.inputs[split.train], split.training_labels(data.labels), callback=callback, checkpoint_dir=folder)
    cost = {
        "settings": as_text({name: value for name, value in model.get_params(deep=False).items() if name != "device"}),
        "version": kit_version(),
        "hardware": describe_device(model.device),
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(time.process_time() - cpu_started, 1),
    }

    def save() -> None:
        model.save(folder / "model.safetensors")
        storage.save(folder / "cost.safetensors", "cost", cost)

    keep(save)
    return model, cost


@cache
def kit_version() -> str:
    """The kit's version, with the commit in a checkout, and torch's."""
    commit = ""
    if CHECKOUT:
        with suppress(OSError):
            described = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=CHECKOUT, capture_output=True)
            commit = described.stdout.decode().strip()
    return f"{version('combemb')}{'+' * bool(commit)}{commit}, torch {torch.__version__}"
