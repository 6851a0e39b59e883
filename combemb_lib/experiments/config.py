"""`Config`: everything that decides one run, and how that becomes data, a split and an estimator."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from numbers import Integral
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from combemb_lib.baselines.controls import CONTROLS
from combemb_lib.checks import check_number, did_you_mean
from combemb_lib.datasets import Dataset, Split, load_dataset, open_set_split
from combemb_lib.datasets.splits import discovery_split, reported_novel_classes
from combemb_lib.devices import resolve_device
from combemb_lib.experiments.presets import PRESETS, PROFILES, SMOKE_ROWS, paper_preset, preset_settings, shortened
from combemb_lib.methods import METHODS, Method

_SET_BY_CONFIG = {"bits": "bits", "random_state": "seed", "device": "device"}  # a method's keyword -> our field


@dataclass(frozen=True, kw_only=True)
class Config:
    """One run. The method's defaults give way to the preset, then to the smoke profile, then to `settings`."""

    dataset: Any = "digits"  # a `Dataset`, or anything that `load_dataset` takes
    method: str | type[Method] = "combemb"  # also "chance" or "features"
    bits: int = 24
    split: int | Iterable[int | str] | Split = 0  # a reported split, or the novel classes by id or name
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
        if isinstance(self.method, str):
            _check_name("method", self.method, METHODS | CONTROLS)
        elif not (isinstance(self.method, type) and issubclass(self.method, Method)):
            raise TypeError(f"method must be a name or a Method class, with its keywords in settings: {self.method!r}.")
        _check_name("profile", self.profile, PROFILES)
        _check_name("preset", self.preset or "paper", ["paper", *PRESETS])
        _check_name("task", self.task, ("retrieval", "discovery"))
        _check_name("protocol", self.protocol, ("paper", "gcd", "orca"))
        check_number("bits", self.bits, 1, whole=True)
        check_number("seed", self.seed, 0, 2**31 - 1, whole=True)
        if isinstance(self.split, str) or not isinstance(self.split, Iterable | Split) and self.split not in (0, 1, 2):
            raise ValueError(f"split must be 0, 1, 2 or a list of novel classes, not {self.split!r}.")
        if self.protocol != "paper" and self.task != "discovery":
            raise ValueError(f"The {self.protocol} protocol is for task='discovery'.")
        for name in self.settings:
            if name in _SET_BY_CONFIG:
                raise ValueError(f"Set {_SET_BY_CONFIG[name]} directly, rather than {name} in settings.")
            _check_name(f"{self.method_class.__name__} setting", name, _keywords(self.method_class))

    @property
    def method_class(self) -> type[Method]:
        return (METHODS | CONTROLS)[self.method] if isinstance(self.method, str) else self.method

    def replace(self, **changes: Any) -> Self:
        """A changed copy. `settings` adds to the present ones, of which another method keeps those it has too."""
        added = dict(changes.pop("settings", {}))
        changed = dataclasses.replace(self, settings={}, **changes)
        kept = {name: value for name, value in self.settings.items() if name in _keywords(changed.method_class)}
        label = changes.get("label", self.label if changed.method_class is self.method_class else "")
        return dataclasses.replace(changed, settings=kept | added, label=label)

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
            return data, open_set_split(
                data.labels, reported_novel_classes(len(data.class_names), self.split), self.seed
            )
        for name in (each for each in self.split if isinstance(each, str)):
            _check_name("class", name, data.class_names)
        novel = [data.class_names.index(each) if isinstance(each, str) else each for each in self.split]
        return data, open_set_split(data.labels, novel, self.seed)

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
        if "steps" in self.settings:
            given["epochs"] = None  # or a preset's epochs would override them
        given = {name: value for name, value in given.items() if name in settings}
        return self.method_class(**settings | given | dict(self.settings))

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
            "method": self.method if isinstance(self.method, str) else self.method.name,
            "label": self.label or self.method_class.__name__,
            "bits": self.bits if "bits" in _keywords(self.method_class) else None,
            "split": split if isinstance(split, Integral) else f"novel {' '.join(map(str, split))}",  # type: ignore[arg-type]
            "seed": self.seed,
            "profile": self.profile,
            "preset": self.preset_for(dataset) or "",
            "protocol": self.protocol,
            "count_given": self.count_given,
            "overrides": as_text(self.settings),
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


def class_count(data: Dataset) -> int:
    """The true number of classes."""
    return data.labels.shape[1] if data.labels.ndim == 2 else len(np.unique(data.labels[data.labels >= 0]))


def as_text(settings: Mapping[str, Any]) -> str:
    """Settings as compact JSON, in which a module or function is only named."""

    def name(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else getattr(value, "__name__", type(value).__name__)

    return json.dumps(dict(settings), default=name, sort_keys=True, separators=(",", ":"))


def _keywords(method: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(method)]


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
