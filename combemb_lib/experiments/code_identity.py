"""A hash of what a method's code does, so that editing a cell, or anything it calls, never meets an old result."""

import dis
import re
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from combemb_lib.storage import fingerprint

_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_CLASS_BOOKKEEPING = re.compile(r"_abc_impl|__(?!call__|init__|post_init__|getitem__).*__|set_\w+_request")


def code_fingerprint(*values: Any) -> str:
    """Hash `values` with the functions, classes and constants that they reach, as loaded in this process.

    Installed libraries count by name only. Comments and line numbers do not count.
    """
    return fingerprint(_Walk().describe(values))


@cache
def _is_installed(module_name: str | None) -> bool:
    """Whether a module counts by name only. The kit's own code counts in full, as researchers edit it."""
    package = (module_name or "").partition(".")[0]
    if package in ("__main__", "combemb_lib"):
        return module_name in ("combemb_lib.locations", "combemb_lib.storage")
    origin = None
    with suppress(ImportError, ValueError):  # a module made at run time has no file
        origin = getattr(find_spec(package), "origin", None)
    in_library_folder = origin is not None and any(Path(origin).is_relative_to(folder) for folder in _INSTALLED)
    return in_library_folder or package in sys.stdlib_module_names


@cache
def _mentions(code: CodeType) -> tuple[tuple[str, str], ...]:
    """The (operation, name) of every global, attribute and import in `code`, nested functions included."""
    own = [(step.opname, step.argval) for step in dis.get_instructions(code) if step.opcode in dis.hasname]
    nested = [pair for constant in code.co_consts if isinstance(constant, CodeType) for pair in _mentions(constant)]
    return tuple(dict.fromkeys(own + nested))


class _Walk:
    """Turns objects into plain data. Each function, class or instance is spelt out once, which also ends cycles."""

    def __init__(self) -> None:
        self.met: dict[int, tuple[int, Any]] = {}

    def describe(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` are those mentioned by the function that uses `value`: only they are looked up in a module."""
        match value:
            case None | bool() | int() | float() | str() | np.ndarray() | np.generic() | PurePath():
                return value
            case torch.Tensor():
                return value.detach().cpu().double().numpy()
            case list() | tuple():
                return [self.describe(item) for item in value]
            case set() | frozenset():
                return sorted(code_fingerprint(item) for item in value)
            case Mapping():
                return [self.describe(pair) for pair in value.items()]
            case CodeType():
                parts = value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, value.co_varnames
                return self.describe(parts)
            case ModuleType() if _is_installed(value.__name__):
                return value.__name__
            case ModuleType():  # a name is followed once, as modules may import one another
                used = [name for name in names if name in vars(value)]
                return [self.describe(vars(value)[name], tuple(n for n in names if n != name)) for name in used]
        if id(value) in self.met:
            return ["as before", self.met[id(value)][0]]
        self.met[id(value)] = len(self.met), value  # holding the value keeps its id from being reused
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Any:
        match value:
            case type() if _is_installed(value.__module__):
                return value.__module__, value.__qualname__
            case type():
                members = {name: item for name, item in vars(value).items() if not _CLASS_BOOKKEEPING.fullmatch(name)}
                return value.__name__, self.describe([value.__bases__, sorted(members.items())])
            case FunctionType() if not _is_installed(value.__globals__.get("__name__")):
                return self._describe_function(value)
            case staticmethod() | classmethod():
                return self.describe(value.__func__)
            case MethodType():
                return self.describe([value.__func__, value.__self__])
            case property():
                return self.describe(value.fget)
            case cached_property():
                return self.describe(value.func)
            case partial():
                return self.describe([value.func, value.args, value.keywords])
            case _ if callable(value) and hasattr(value, "__wrapped__"):  # a decorator from a library
                return self.describe(value.__wrapped__)
            case FunctionType():
                return value.__module__, value.__qualname__
            case _ if hasattr(value, "__array__"):
                return np.asarray(value)
        state = getattr(value, "__dict__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
        return self.describe([type(value), state])

    def _describe_function(self, function: FunctionType) -> Any:
        mentions = _mentions(function.__code__)
        names = tuple(dict.fromkeys(name for _, name in mentions))
        reached = [cell.cell_contents for cell in function.__closure__ or ()]
        for operation, name in mentions:
            if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                value, in_kit = function.__globals__.get(name), str(function.__module__).startswith("combemb_lib.")
                is_memo = in_kit and name.startswith("_") and isinstance(value, dict)  # fills up as the process runs
                reached.append(None if is_memo else value)
            elif operation == "IMPORT_NAME" and not _is_installed(name):
                with suppress(ImportError, ValueError):
                    reached.append(import_module(name))
        own = self.describe([function.__code__, function.__defaults__, function.__kwdefaults__])
        return own, [self.describe(value, names) for value in reached]
