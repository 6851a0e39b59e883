"""A published result's *source* is its data set and, if it had one, its preset: `cifar10-frozen-resnet18`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from combemb_lib.checks import did_you_mean
from combemb_lib.experiments.headings import heading


def source_name(dataset: str, preset: str | None) -> str:
    return f"{dataset}-{preset}" if preset else dataset


def source_title(dataset: str, preset: str | None) -> str:
    """What stands in the `dataset` column, so that two presets of one data set never share a cell."""
    return f"{heading('dataset', dataset)} ({preset})" if preset else dataset


def choose_sources(asked: Sequence[str], datasets: Mapping[str, str], what: str) -> list[str]:
    """The sources that are `asked` for, "all" or "none". `datasets` gives each one's data set, which also names it."""
    if list(asked) in ([], ["all"], ["none"]):
        return [] if "none" in asked else sorted(datasets)
    chosen = []
    for name in asked:
        found = [name] if name in datasets else [source for source, dataset in datasets.items() if dataset == name]
        if not found:
            raise ValueError(f"No {what} are published for {name!r}. {did_you_mean(name, datasets)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def by_input(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Published runs in two parts that each fit a page: those on "features", and those on "images"."""
    on_features = runs["source"].str.contains("-features")
    return {kind: part for kind, part in (("features", runs[on_features]), ("images", runs[~on_features])) if len(part)}
