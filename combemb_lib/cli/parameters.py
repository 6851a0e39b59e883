"""A notebook's parameters, read strictly.

Papermill alone only warns of a misspelt name, and passes `false` or `[12,24]` as text.
"""

import ast
import re
import sys
import warnings
from contextlib import suppress
from dataclasses import fields
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, get_args, get_origin

import yaml

from combemb_lib.checks import did_you_mean

if TYPE_CHECKING:
    from combemb_lib.datasets import Dataset
    from combemb_lib.experiments import Config

USUAL_KINDS = {
    "dataset": str,
    "profile": str,
    "bits": int,
    "split": int,
    "seed": int,
    "preset": str,
    "settings": dict,
    "device": str,
    "output_dir": str,
}
_KIND_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: "a {name: value} dict",
}


class Parameters:
    """A live, read-only view of the variables that a notebook's parameters cell sets.

    `params = Parameters(globals())` keeps no values. `params.bits` is the variable `bits` as it is now, checked and
    converted, and `params.config()` is the run that the variables describe now.

    kinds: the type of each parameter beyond `USUAL_KINDS`, such as `all_splits=bool` or `bits=list[int]`.
    """

    _variables: dict[str, Any]
    _kinds: dict[str, Any]

    def __init__(self, variables: dict[str, Any], **kinds: Any) -> None:
        vars(self).update(_variables=variables, _kinds=USUAL_KINDS | kinds)
        if _is_unattended(variables):  # then only the parameters cell and papermill have set anything so far
            for name in self._other_variables():
                raise ValueError(f"This notebook has no parameter {name!r}. {did_you_mean(name, self._names())}")
        self._values()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._names():
            raise AttributeError(f"This notebook has no parameter {name!r}.")
        value = read_parameter(name, self._variables[name], self._kinds[name])
        if name == "output_dir":
            return Path(value or ("runs/smoke" if self.profile == "smoke" else "figures")).expanduser()
        return value

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"Set the variable itself: {name} = {value!r}")

    def __dir__(self) -> list[str]:
        return [*self._names(), "config", "recipe"]

    def __repr__(self) -> str:
        return f"Parameters({', '.join(f'{name}={value!r}' for name, value in self._values().items())})"

    def config(self, **changes: Any) -> "Config":
        """The run that the variables describe, with `changes`. Of a list of `bits` or seeds, it takes the first."""
        for name in self._other_variables():
            for meant in get_close_matches(name, self._names(), n=1, cutoff=0.8):
                warnings.warn(f"`{name}` is not a parameter. Did you mean `{meant}`?", stacklevel=2)
        return self._config(**changes)

    def recipe(self, method: type, data: "Dataset") -> dict[str, Any]:
        """The keywords of `method` that `profile`, `preset` and `settings` change. By default there are none."""
        built = self._config(method=method, count_given=False).build(data).get_params(deep=False)
        defaults = method().get_params(deep=False)
        changed = {name: value for name, value in built.items() if value != defaults[name]}
        return {name: value for name, value in changed.items() if name not in ("bits", "random_state", "device")}

    def _config(self, **changes: Any) -> "Config":
        from combemb_lib.experiments import Config  # the command starts without torch

        values = self._values()
        given = {field.name: values[field.name] for field in fields(Config) if field.name in values}
        firsts = {name: given[name][0] for name in ("bits", "seed") if isinstance(given.get(name), list)}
        settings = given.get("settings", {}) | changes.get("settings", {})
        return Config(**given | firsts | changes | {"settings": settings})

    def _names(self) -> list[str]:
        return [name for name in self._kinds if name in self._variables]

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._names()}

    def _other_variables(self) -> list[str]:
        """The variables that look like parameters, as they hold plain values, but are none."""
        from_ipython = self._variables["get_ipython"]().user_ns_hidden if "get_ipython" in self._variables else {}
        return [
            name
            for name, value in self._variables.items()
            if isinstance(value, str | int | float | list | dict | None)
            and not (name.startswith(("_", "PAPERMILL_")) or name in self._kinds or name in from_ipython)
            and not _is_imported(name, self._variables)
        ]


def _is_imported(name: str, variables: dict[str, Any]) -> bool:
    """Whether `name` is some module's constant."""
    modules = (module for module in list(sys.modules.values()) if isinstance(module, ModuleType))
    others = (vars(module) for module in modules if vars(module) is not variables)
    return any(name in other and other[name] is variables[name] for other in others)


def _is_unattended(variables: dict[str, Any]) -> bool:
    """Whether a program such as papermill runs this cell. It tells the kernel that nobody can answer `input()`."""
    kernel = getattr(variables["get_ipython"](), "kernel", None) if "get_ipython" in variables else None
    return kernel is not None and not kernel.get_parent().get("content", {}).get("allow_stdin", True)


def read_parameter(name: str, value: Any, kind: Any) -> Any:
    """`value`, however it was spelt, as a `kind` such as `float` or `list[int]`."""
    if kind is str:
        if isinstance(value, str | int | float | Path | None):
            return "" if value is None else str(value)
        return value if name == "dataset" else _refuse(name, value, str)
    if list in (kind, get_origin(kind)):
        items = _as_list(value)
        if not items:
            raise ValueError(f"{name} is empty. Give one value or a list.")
        if kind is list:
            return [_meaning(item) if isinstance(item, dict) else item for item in items]
        return [read_parameter(name, item, *get_args(kind)) for item in items]
    meant = _meaning(value)
    if name == "split" and not isinstance(meant, Real):  # the novel classes themselves
        return _as_list(value)
    if type(meant) is kind:
        return meant
    if kind in (int, float) and isinstance(meant, Real) and not isinstance(meant, bool):
        with suppress(OverflowError, ValueError):
            if kind(meant) == meant:
                return kind(meant)
    return _refuse(name, value, kind)


def _refuse(name: str, value: Any, kind: type) -> NoReturn:
    raise ValueError(f"The parameter {name} must be {_KIND_NAMES.get(kind, kind.__name__)}, not {value!r}.")


def _as_list(value: Any) -> list:
    """`[12, 24]`, `12,24` and `12` are all lists. An item stays text (`007`, `no`, `"2"`) unless plainly a number."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple | range) else [value]
    text = value.strip()
    listed = f"[{text[1:-1] if text[:1] + text[-1:] in ('[]', '()') else text}]"
    with suppress(yaml.YAMLError):
        items, nodes = yaml.load(listed, yaml.BaseLoader), yaml.compose(listed).value
        return [
            int(item) if re.fullmatch("0|[1-9][0-9]*", str(item)) and not node.style else item
            for item, node in zip(items, nodes, strict=True)
        ]
    return [value]


def _meaning(value: Any) -> Any:
    """What a text says: "false", "2e-4", "None", "[12, 24]" or "{steps: 100}", also inside lists and dicts."""
    match value:
        case list():
            return [_meaning(item) for item in value]
        case dict():
            return {key: _meaning(item) for key, item in value.items()}
        case str():
            with suppress(ValueError, SyntaxError):
                return _meaning(ast.literal_eval(value.strip()))
            if value.strip().lower() in ("true", "false", "null"):
                return yaml.safe_load(value.lower())
            with suppress(yaml.YAMLError):
                if isinstance(nested := yaml.load(value, yaml.BaseLoader), list | dict):
                    return _meaning(nested)
    return value
