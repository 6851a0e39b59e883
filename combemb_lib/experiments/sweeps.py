"""Many runs: in this process, or on any `concurrent.futures` executor, such as a Dask cluster's."""

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import lru_cache
from typing import Any

import pandas as pd
from tqdm import tqdm

from combemb_lib.datasets import load_dataset
from combemb_lib.experiments.config import Config
from combemb_lib.experiments.results import as_frame
from combemb_lib.experiments.runs import run


def sweep(configs: Iterable[Config], executor: Executor | None = None, strict: bool = False) -> pd.DataFrame:
    """Run every config that is not cached, and return a row for each, in order.

    A failed run does not stop the others: its row holds the `error`, and a warning (if `strict`, an error)
    follows at the end. Workers of an executor read the data and keep the cache on their own machines.
    """
    configs = list(configs)
    outcomes = _here(configs) if executor is None else _on(executor, configs)
    rows = list(tqdm(outcomes, "Runs", len(configs), unit="run", leave=False, delay=2))
    if failed := [row for row in rows if row["error"]]:
        causes = "\n".join(f"- {row['label']} on {row['dataset']}: {row['error']}" for row in failed[:5])
        message = f"{len(failed)} of {len(rows)} runs failed. The others are cached, so a rerun skips them.\n{causes}"
        if strict:
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=2)
    return as_frame(rows)


def _here(configs: list[Config]) -> Iterator[dict[str, Any]]:
    load = lru_cache(maxsize=1)(load_dataset)  # neighbouring runs mostly share their data
    for config in configs:
        try:
            yield _row(config.replace(dataset=load(config.dataset)) if isinstance(config.dataset, str) else config)
        except Exception as error:
            yield _failed_row(config, error)


def _on(executor: Executor, configs: list[Config]) -> Iterator[dict[str, Any]]:
    futures = [executor.submit(_row, config) for config in configs]
    try:
        for config, future in zip(configs, futures, strict=True):
            try:
                yield future.result()
            except Exception as error:  # the run's own, or the executor's report of a lost worker
                yield _failed_row(config, error)
    finally:
        for future in futures:  # after an interrupt, start nothing more
            future.cancel()


def _row(config: Config) -> dict[str, Any]:
    result = run(config)
    return result.record | result.scores | result.curves | {"loaded": result.loaded, "error": None}


def _failed_row(config: Config, error: Exception) -> dict[str, Any]:
    return config.describe() | {"loaded": False, "error": f"{type(error).__name__}: {error}"}
