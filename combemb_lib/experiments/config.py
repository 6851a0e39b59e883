"""`Config`: everything that decides one run, and how that becomes data, a split and an estimator."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from numbers import Integral
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from combemb_lib.checks import check_number, did_you_mean
from combemb_lib.datasets import Dataset, Split, class_ids, load_dataset, open_set_split
from combemb_lib.datasets.splits import discovery_split, reported_novel_classes
from combemb_lib.devices import resolve_device
from combemb_lib.experiments.presets import PRESETS, PROFILES, SMOKE_ROWS, paper_preset, preset_settings, shortened
from combemb_lib.experiments.rows import MethodName, find_row, row_label, short_name
from combemb_lib.methods import Method

MOST_SPLITS = 10_000
_OTHER_METHODS = ' Another method\'s settings go under its name, as in {"gpq": {"steps": 1000}}.'
_SET_BY_CONFIG = {"bits": "bits", "random_state": "seed", "device": "device"}  # a method's keyword -> our field


@dataclass(frozen=True, kw_only=True)
class Config:
    """One run. The method's defaults give way to the preset, then to the smoke profile, then to `settings`.

    `settings` holds keywords of `method`, and under any method's name a dict for that method alone:
    `{"steps": 300, "gpq": {"steps": 1000}}`.
    """

    dataset: Any = "digits"  # a `Dataset`, or anything that `load_dataset` takes
    method: MethodName = "combemb"  # a name, a published row's label, "module.Class" or a class
    bits: int = 24
    split: int | Iterable[int | str] | Split = (
        0  # reported (0 to 2) or seeded (from 3); or the novel classes by id or name
    )
    seed: int = 0  # draws the split's rows and seeds the method
    profile: str = "quick"
    preset: str | None = None  # "paper" picks the data set's own recipe, as the paper profile does
    task: str = "retrieval"
    settings: Mapping[str, Any] = field(default_factory=dict)
    device: str = "auto"
    count_given: bool = True  # tell the true number of classes to methods that can use it
    protocol: str = "paper"  # or the split of "gcd" or "orca", which ignores `split`
    label: str = ""  # the row's name in tables; by default the method's

    def __post_init__(self) -> None:
        if not find_row(self.method).count_given:
            object.__setattr__(self, "count_given", False)
        _check_name("profile", self.profile, PROFILES)
        _check_name("preset", self.preset or "paper", ["paper", *PRESETS])
        _check_name("task", self.task, ("retrieval", "discovery"))
        _check_name("protocol", self.protocol, ("paper", "gcd", "orca"))
        check_number("bits", self.bits, 1, whole=True)
        check_number("seed", self.seed, 0, 2**31 - 1, whole=True)
        if isinstance(self.split, str):
            raise ValueError(f"split must be a number or a list of novel classes, not {self.split!r}.")
        if not isinstance(self.split, Iterable | Split):
            check_number("split", self.split, 0, MOST_SPLITS - 1, whole=True)
        if self.protocol != "paper" and self.task != "discovery":
            raise ValueError(f"The {self.protocol} protocol is for task='discovery'.")
        own, by_method = self._sorted_settings()
        for name in own:
            _check_keyword(self.method_class, name, _OTHER_METHODS)
        for method, settings in by_method.items():
            for name in settings:
                _check_keyword(find_row(method).method, name)

    @property
    def method_class(self) -> type[Method]:
        return find_row(self.method).method

    @property
    def overrides(self) -> dict[str, Any]:
        """The keywords in force: the plain `settings`, then those for its class, for its row, and the row's own."""
        (chosen, by_method), row = self._sorted_settings(), find_row(self.method)
        for wanted in find_row(row.method), row:
            for method, settings in by_method.items():
                if find_row(method) == wanted:
                    chosen |= settings
        return chosen | dict(row.settings)

    def replace(self, **changes: Any) -> Self:
        """A changed copy, in which `settings` adds to the present ones.

        Another method takes the plain settings only if they are among `Method.shared_settings`, such as `steps`.
        """
        added, (own, by_method) = dict(changes.pop("settings", {})), self._sorted_settings()
        old, new = find_row(self.method), find_row(changes.get("method", self.method))
        kept = {name: value for name, value in own.items() if _crosses(name, old.method, new.method)}
        for method, settings in by_method.items():
            if find_row(method).method is new.method:  # what is added now outranks what was said before
                settings = {name: value for name, value in settings.items() if name not in added}
            kept[method] = {**settings, **added.pop(method, {})}
        if new != old:
            changes = {"label": "", "count_given": self.count_given or not old.count_given} | changes
        return dataclasses.replace(self, settings=kept | added, **changes)

    def _sorted_settings(self) -> tuple[dict[str, Any], dict[Any, Mapping[str, Any]]]:
        """The plain settings, and those that stand under a method's name."""
        keywords, settings = _keywords(self.method_class), self.settings.items()
        by_method = {name: value for name, value in settings if isinstance(value, Mapping) and name not in keywords}
        return {name: value for name, value in settings if name not in by_method}, by_method

    def load(self) -> tuple[Dataset, Split]:
        """The data and its split."""
        data = self.dataset if isinstance(self.dataset, Dataset) else load_dataset(self.dataset)
        if isinstance(self.split, Split):
            return data, self.split
        if self.profile == "smoke":
            data = _sample(data, SMOKE_ROWS)
        if self.protocol != "paper":
            return data, discovery_split(data, self.protocol, self.seed)
        if not isinstance(self.split, Iterable):
            return data, open_set_split(data.labels, novel_classes(len(data.class_names), self.split), self.seed)
        return data, open_set_split(data.labels, class_ids(data.class_names, self.split), self.seed)

    def build(self, data: Dataset) -> Method:
        """The unfitted estimator for `data`."""
        resolve_device(self.device)
        settings, preset = self.method_class().get_params(deep=False), self.preset_for(data.name)
        if preset:
            settings |= preset_settings(preset, self.method_class, self.task, data.inputs.ndim == 4)
        if self.profile == "smoke":
            settings = shortened(settings, bool(preset))
        given = {keyword: getattr(self, name) for keyword, name in _SET_BY_CONFIG.items()}
        if self.count_given:
            given["n_classes"] = class_count(data)
        if "steps" in self.overrides:
            given["epochs"] = None  # or a preset's epochs would override them
        given = {name: value for name, value in given.items() if name in settings}
        return self.method_class(**settings | given | self.overrides)

    def preset_for(self, dataset_name: str) -> str | None:
        """The name of the recipe in force, if any."""
        preset = self.preset or ("paper" if self.profile == "paper" else None)
        return paper_preset(dataset_name) if preset == "paper" else preset

    def describe(self) -> dict[str, Any]:
        """The columns that name this run in a table. No path goes into them."""
        is_path = isinstance(self.dataset, str | PurePath)
        dataset = PurePath(self.dataset).stem if is_path else getattr(self.dataset, "name", "arrays")
        split = self.split.novel if isinstance(self.split, Split) else self.split
        return {
            "task": self.task,
            "dataset": dataset,
            "method": short_name(self.method_class),
            "label": self.label or row_label(self.method),
            "bits": self.bits if "bits" in _keywords(self.method_class) else None,
            "split": split if isinstance(split, Integral) else _novel_text(split),  # type: ignore[arg-type]
            "seed": self.seed,
            "profile": self.profile,
            "preset": self.preset_for(dataset) or "",
            "protocol": self.protocol,
            "count_given": self.count_given,
            "overrides": as_text(self.overrides),
        }


def grid(config: Config, **choices: Iterable[Any]) -> list[Config]:
    """`config` with every combination of the given fields. A method without codes gets one bit length only.

    For example `grid(config, method=["gpq", "combemb"], bits=[12, 24], split=[0, 1, 2])`.
    """
    for name, values in choices.items():
        _check_name("Config field", name, [each.name for each in dataclasses.fields(Config)])
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"Give a list for each field, such as {name}=[{values!r}].")
    lists = {name: list(values) for name, values in choices.items()}
    configs = [config.replace(**dict(zip(lists, chosen, strict=True))) for chosen in product(*lists.values())]
    return [each for each in configs if "bits" in _keywords(each.method_class) or each.bits == configs[0].bits]


def novel_classes(n_classes: int, split: int) -> list[int]:
    """A quarter of the class ids. Splits 0 to 2 are the reported ones; the rest are seeded draws, all different."""
    if split < 3:
        return reported_novel_classes(n_classes, split)
    drawn = dict.fromkeys(tuple(reported_novel_classes(n_classes, which)) for which in range(3))
    size, random = len(next(iter(drawn))), np.random.default_rng(0)
    wanted = len(drawn) + split - 2
    if wanted > (possible := math.comb(n_classes, size)):
        raise ValueError(f"There is no split {split}: {n_classes} classes allow only {possible} different splits.")
    while len(drawn) < wanted:
        drawn[tuple(sorted(random.permutation(n_classes)[:size].tolist()))] = None
    return list(next(reversed(drawn)))


def class_count(data: Dataset) -> int:
    """The true number of classes."""
    return data.labels.shape[1] if data.labels.ndim == 2 else len(np.unique(data.labels[data.labels >= 0]))


def as_text(settings: Mapping[str, Any]) -> str:
    """Settings as compact JSON, in which a module or function is only named."""

    def name(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else getattr(value, "__name__", type(value).__name__)

    return json.dumps(dict(settings), default=name, sort_keys=True, separators=(",", ":"))


def _novel_text(classes: Iterable[int | str]) -> str:
    """A name made of digits stands in quotes, to tell it from an id."""
    return "novel " + " ".join(
        f'"{each}"' if isinstance(each, str) and each.isdigit() else str(each) for each in classes
    )


def _keywords(method: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(method)]


def _check_keyword(method: type[Method], name: str, advice: str = "") -> None:
    if name in _SET_BY_CONFIG:
        raise ValueError(f"Set {_SET_BY_CONFIG[name]} directly, rather than {name} in settings.")
    if name not in _keywords(method):
        raise ValueError(
            f"There is no {method.title} setting {name!r}. {did_you_mean(name, _keywords(method))}{advice}"
        )


def _crosses(name: str, source: type[Method], target: type[Method]) -> bool:
    """Whether a keyword of `source` means the same to `target`. A user's subclass is a variant of its parent."""
    is_variant = issubclass(target, source) and not target.__module__.startswith("combemb_lib.")
    return target is source or is_variant or (name in target.shared_settings and name in _keywords(target))


def _check_name(kind: str, name: Any, known: Iterable[str]) -> None:
    if name not in list(known):
        raise ValueError(f"There is no {kind} {name!r}. {did_you_mean(name, known)}")


def _sample(data: Dataset, size: int) -> Dataset:
    """At most `size` rows, taken from each class in turn."""
    if len(data) <= size:
        return data
    strata = data.labels if data.labels.ndim == 1 else data.labels.argmax(1)
    order = np.argsort(strata, kind="stable")
    place_in_class = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    rows = np.sort(order[np.argsort(place_in_class, kind="stable")[:size]])
    return data.subset(rows)
