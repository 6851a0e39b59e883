"""The one list of studies. `measure` makes a study's results, and `published_runs` reads them."""

from collections.abc import Callable, Sequence
from typing import Protocol

import pandas as pd

from combemb_lib.checks import check_choice
from combemb_lib.experiments import Config
from combemb_lib.locations import RESULTS
from combemb_lib.storage import StrPath
from combemb_lib.studies.ablations import ABLATIONS
from combemb_lib.studies.absent import Absent
from combemb_lib.studies.base import Study, Tables
from combemb_lib.studies.collections import Collections
from combemb_lib.studies.discovery import DISCOVERY
from combemb_lib.studies.plus import PLUS, STRESS
from combemb_lib.studies.retrieval import RETRIEVAL
from combemb_lib.studies.snapshots import Snapshots
from combemb_lib.studies.sorting import Sorting


class Measurable(Protocol):
    """What the list needs of a study. One that is not a sweep of rows is a small class of its own."""

    @property
    def name(self) -> str: ...

    @property
    def tables(self) -> Callable[[], Tables]: ...

    def measure(
        self, config: Config, bits: Sequence[int], labels: Sequence[str], seeds: Sequence[int], folder: StrPath
    ) -> None: ...


_ALL: list[Measurable] = [
    RETRIEVAL,
    ABLATIONS,
    Snapshots(),
    Sorting(),
    PLUS,
    STRESS,
    Absent(),
    DISCOVERY,
    Collections(),
]
STUDIES = {each.name: each for each in _ALL}


def measure(
    name: str,
    config: Config,
    bits: Sequence[int] = (),
    labels: Sequence[str] = (),
    seeds: Sequence[int] = (),
    folder: StrPath = RESULTS,
) -> None:
    """Run one of `STUDIES` on `config`'s data set and preset, and publish it in `folder`.

    By default it runs every row (`labels`), at the study's usual `bits`, with `config`'s seed.
    """
    check_choice("study", name, STUDIES)
    STUDIES[name].measure(config, bits, labels, seeds or [config.seed], folder)


def published_runs(name: str, sources: Sequence[str] = (), folder: StrPath = RESULTS) -> pd.DataFrame:
    """A study's runs, row by row, including those that it shares with another study.

    sources: data sets, or for one preset alone such names as `cifar10-frozen-resnet18`. By default, all.
    """
    sweeps = {name: each for name, each in STUDIES.items() if isinstance(each, Study)}
    check_choice("study", name, sweeps)
    return sweeps[name].load(sources, folder)
