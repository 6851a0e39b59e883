"""Read a notebook's parameters strictly. Papermill alone only warns of a misspelt name, and passes `false` as text."""

import ast
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from combemb_lib.checks import did_you_mean
from combemb_lib.experiments.config import Config

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", dict: "a {name: value} dict"}
_INJECTED = "# Parameters\n"  # how the cell that papermill adds begins


def check_parameters(namespace: dict[str, Any], **overrides: Any) -> Config:
    """Check and convert, in place, the parameters set just above; call it as `check_parameters(globals())`.

    Each value is read as the type of its default. Returns the `Config` that the parameters and `overrides` describe;
    where `bits`, `split` or `seed` is a list to sweep over, it holds the first.
    """
    cells = namespace["In"][:-1]
    given = _assignments(cells.pop()) if cells[-1].startswith(_INJECTED) else {}
    defaults = next((found for cell in reversed(cells) if "profile" in (found := _assignments(cell))), {})
    for name in given.keys() - defaults.keys():
        raise ValueError(f"This notebook has no parameter {name!r}. {did_you_mean(name, defaults)}")
    values = {name: read_parameter(name, namespace[name], default) for name, default in defaults.items()}

    config = {field.name: values[field.name] for field in fields(Config) if field.name in values}
    firsts = {name: config[name][0] for name in ("bits", "seed") if isinstance(config.get(name), list)}
    checked = Config(**config | firsts | overrides)
    if "output_dir" in values:
        is_trial = checked.profile == "smoke" and values["output_dir"] == "figures" and "output_dir" not in given
        values["output_dir"] = Path("runs/smoke" if is_trial else values["output_dir"]).expanduser()
    namespace.update(values)
    return checked


def read_parameter(name: str, value: Any, default: Any) -> Any:
    """`value`, however it was spelt, as the kind of thing that `default` is."""
    if isinstance(default, str):
        if isinstance(value, str | int | float | Path | None):
            return "" if value is None else str(value)
        return value if name == "dataset" else _refuse(name, value, str)
    if isinstance(default, list):
        items = _as_list(value)
        if default and not items:
            raise ValueError(f"{name} is empty. Give one value or a list, such as {default}.")
        return [read_parameter(name, item, default[0]) for item in items] if default else items
    meant = _meaning(value)
    if name == "split" and not isinstance(meant, int):  # the novel classes themselves
        return _as_list(value)
    if default is None or type(meant) is type(default):
        return meant
    if isinstance(default, int | float) and isinstance(meant, int | float) and not isinstance(meant, bool):
        with suppress(OverflowError, ValueError):
            if type(default)(meant) == meant:
                return type(default)(meant)
    return _refuse(name, value, type(default))


def _refuse(name: str, value: Any, kind: type) -> None:
    raise ValueError(f"The parameter {name} must be {_KINDS.get(kind, kind.__name__)}, not {value!r}.")


def _as_list(value: Any) -> list:
    """`[12, 24]`, `12,24` and `12` are all lists. Items keep their spelling (`007`, `no`) unless plainly numbers."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple | range) else [value]
    text = value.strip()
    with suppress(yaml.YAMLError):
        items = yaml.load(f"[{text[1:-1] if text[:1] + text[-1:] in ('[]', '()') else text}]", yaml.BaseLoader)
        return [int(item) if str(item).isdecimal() and item == str(int(item)) else item for item in items]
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


def _assignments(cell: str) -> dict[str, Any]:
    """The names that a cell assigns, each with its value if that is a literal and None otherwise."""
    found: dict[str, Any] = {}
    for statement in ast.parse(cell).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                found[name] = None
                with suppress(ValueError):
                    found[name] = ast.literal_eval(value)
    return found
