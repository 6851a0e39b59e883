"""A published result's *source* is its data set and, if it had one, its preset: `cifar10-frozen-resnet18`."""

from collections.abc import Mapping, Sequence

from combemb_lib.checks import did_you_mean
from combemb_lib.experiments.headings import heading


def source_name(dataset: str, preset: str | None) -> str:
    return f"{dataset}-{preset}" if preset else dataset


def source_title(dataset: str, preset: str | None) -> str:
    """What stands in the `dataset` column, so that two presets of one data set never share a cell."""
    return f"{heading('dataset', dataset)} ({preset})" if preset else dataset


def choose_sources(asked: Sequence[str], datasets: Mapping[str, str], what: str) -> list[str]:
    """The sources that are `asked` for, or all. `datasets` gives each one's data set, whose name asks for it too."""
    chosen = []
    for name in asked or sorted(datasets):
        found = [name] if name in datasets else [source for source, dataset in datasets.items() if dataset == name]
        if not found:
            raise ValueError(f"No {what} are published for {name!r}. {did_you_mean(name, datasets)}")
        chosen += found
    return list(dict.fromkeys(chosen))
