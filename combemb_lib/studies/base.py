"""A study: the rows of a published table, how they are measured, and how they are read back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from combemb_lib.checks import did_you_mean
from combemb_lib.datasets import Dataset
from combemb_lib.experiments import Config, Table, grid, load_results, named_rows, publish, sweep
from combemb_lib.experiments.results import IDENTITY
from combemb_lib.experiments.rows import Rows, find_row, row_label
from combemb_lib.locations import RESULTS
from combemb_lib.storage import StrPath
from combemb_lib.studies.sources import choose_sources, source_name, source_title

Tables = Mapping[str, Table | pd.DataFrame]  # by the name in a `<!-- table: NAME -->` block of docs/
CURVES = ["recall", "precision", "precision_at_k", "class_ids", "class_scores"]


def study(config: Config, rows: Rows | Iterable[Any], **choices: Iterable[Any]) -> list[Config]:
    """A `grid` of `choices` for each of `rows`, which are `named_rows` or a list of methods.

    For example `study(config, ["PQ, byte pieces", "combemb", "mine.Method"], bits=[12, 24], split=range(5))`.
    """
    rows = rows if isinstance(rows, dict) else named_rows(rows)
    lists = {name: list(values) for name, values in choices.items()}
    return [each for label, row in rows.items() for each in grid(config.replace(label=label, **row), **lists)]


def select(runs: pd.DataFrame, labels: Iterable[str]) -> pd.DataFrame:
    """The runs that have one of `labels`, in that order."""
    return pd.concat([runs[runs["label"] == label] for label in labels])


@dataclass(frozen=True)
class Study:
    """Rows that are run on the three reported splits, and published in `name`.jsonl.

    tables: makes the study's tables for the docs, from the published results.
    bits: the code lengths for a data set, unless others are asked for.
    conditions: the variations of one split's `Config` on which every row is run.
    shares: a study that may hold some of the same runs. Those are published there, once.
    """

    name: str
    rows: Rows
    tables: Callable[[], Tables] = dict
    bits: Callable[[Dataset], Sequence[int]] = lambda data: [24]
    conditions: Callable[[Config], Sequence[Config]] = lambda config: [config]
    shares: "Study | None" = None
    left_out: Sequence[str] = field(default_factory=lambda: CURVES)  # columns too bulky to publish

    def measure(
        self, config: Config, bits: Sequence[int], labels: Sequence[str], seeds: Sequence[int], folder: StrPath
    ) -> None:
        """Run and publish `labels`, or every row, one at a time."""
        labels = [label if label in self.rows else row_label(label) for label in labels] or list(self.rows)
        for label in set(labels) - set(self.rows):
            raise ValueError(f"The {self.name} study has no row {label!r}. {did_you_mean(label, self.rows)}")
        data, _ = config.load()
        splits = grid(config.replace(dataset=data), split=[0, 1, 2], seed=seeds)
        bases, failures = [each for split in splits for each in self.conditions(split)], 0
        for home, label in {(home.name, label): (home, label) for home, label in map(self._home, labels)}.values():
            row = {label: home.rows[label]}
            runs = sweep(each for base in bases for each in study(base, row, bits=bits or self.bits(data)))
            publish(runs.drop(columns=list(home.left_out), errors="ignore"), home.name, folder)
            failures += runs["error"].count()
        if failures:
            raise RuntimeError(f"{failures} runs failed; the others are published.")

    def load(self, sources: Sequence[str] = (), folder: StrPath = RESULTS) -> pd.DataFrame:
        """The published runs of every row, from `sources` or from all. `dataset` also names any preset."""
        own = _with_sources(load_results(self.name, folder))
        shared = _with_sources(load_results(self.shares.name, folder)) if self.shares else own
        rows = []
        for label in self.rows:
            home, there = self._home(label)
            rows += [] if home is self else [shared[shared["label"] == there].assign(label=label)]
            rows.append(own[own["label"] == label])
        runs = pd.concat(rows, ignore_index=True).drop_duplicates(list(IDENTITY))
        chosen = choose_sources(sources, dict(zip(own["source"], own["dataset"], strict=True)), f"{self.name} results")
        runs = pd.concat([runs[:0], *(runs[runs["source"] == source] for source in chosen)], ignore_index=True)
        return runs.assign(dataset=list(map(source_title, runs["dataset"], runs["preset"])))

    def _home(self, label: str) -> tuple["Study", str]:
        """The study that publishes a row's runs, and its label there."""
        if self.shares:
            for other, row in self.shares.rows.items():
                if _run_of(row) == _run_of(self.rows[label]):
                    return self.shares, other
        return self, label


def _run_of(row: Mapping[str, Any]) -> dict[str, Any]:
    return {**row, "method": find_row(row.get("method", "combemb"))}


def _with_sources(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.assign(source=list(map(source_name, runs["dataset"], runs["preset"])))
