"""What makes two runs the same: one hash of their data, settings and code. It keys results, checkpoints and caches.

Code counts by its syntax tree, so comments, the machine and the Python version do not matter. The kit counts file by
file, a user's code function by function, and installed libraries by name. Nothing is imported or run to find out.
"""

import ast
import dis
import inspect
import linecache
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache, cached_property, partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

from combemb_lib.storage import fingerprint

# Read now, so that a file edited later is not mistaken for the code that is running.
_KIT_SOURCES = {path: path.read_bytes() for path in Path(__file__).parent.rglob("*.py")}
_PLUMBING = re.compile(r"combemb_lib\.(checks|locations|storage|identity|devices|datasets)\b")  # data counts by content
_BOOKKEEPING = re.compile(r"_abc_impl|___.*|_sklearn.*|set_\w+_request|__(?!call__|init__|post_init__|getitem__).*__")


def identity_of(*values: Any) -> str:
    """A hash of `values`, with the functions, classes and constants that they reach."""
    met: dict[int, tuple[int, Any]] = {}

    def describe(value: Any) -> Any:
        match value:
            case None | bool() | int() | float() | str() | np.ndarray() | np.generic() | PurePath():
                return value
            case Tensor():
                return value.detach().cpu().double().numpy()
            case list() | tuple():
                return [describe(item) for item in value]
            case set() | frozenset():
                return sorted(map(identity_of, value))
            case Mapping():
                return describe(list(value.items()))
        if id(value) in met:
            return ["as before", met[id(value)][0]]
        met[id(value)] = len(met), value  # holding the value keeps its id from being reused
        return describe(_parts(value))

    return fingerprint(describe(values))


def _parts(value: Any) -> Any:
    """What an object's behaviour depends on."""
    match value:
        case ModuleType() if _in_kit(value.__name__) and not _is_library(value.__name__):
            return _kit_module(value)
        case ModuleType():
            return value.__name__
        case type() if _is_library(value.__module__):
            return value.__qualname__
        case type():
            members = {name: item for name, item in vars(value).items() if not _BOOKKEEPING.fullmatch(name)}
            if is_dataclass(value):
                members.pop("__init__", None)  # written by Python, from the fields
            return value.__name__, value.__bases__, sorted(members.items())
        case FunctionType() if not _is_library(module := value.__globals__.get("__name__") or ""):
            return (value.__qualname__, sys.modules[module]) if _in_kit(module) else _function(value)
        case MethodType():
            return value.__func__, value.__self__
        case property() | cached_property():
            return value.fget if isinstance(value, property) else value.func
        case partial():
            return value.func, value.args, value.keywords
        case nn.Module():
            settings = sorted(item for item in vars(value).items() if item[0][0] != "_" and item[0] != "training")
            return type(value), settings, value._parameters, value._buffers, value._modules
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, staticmethod | classmethod) or "__wrapped__" in attributes:  # a decorator from a library
        return value.__wrapped__
    if not _is_library(type(value).__module__):
        return type(value), attributes
    if hasattr(value, "__array__"):
        return np.asarray(value)
    arrays = [item for item in attributes.values() if isinstance(item, np.ndarray)]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)), arrays


def _kit_module(module: ModuleType) -> Any:
    """Its source, and its present constants, functions and classes: a notebook may have replaced one."""

    def counts(name: str, value: Any) -> bool:
        if name.startswith("__"):  # Python's own, or left by torch.compile
            return False
        if isinstance(value, ModuleType):  # a package's modules come and go with imports
            return _in_kit(value.__name__) and not hasattr(module, "__path__")
        if isinstance(value, FunctionType | type):
            return not _is_library(value.__module__ or "")
        return isinstance(value, int | float | str | tuple)

    source = _KIT_SOURCES[Path(module.__file__ or "")]
    return _syntax(source), sorted(item for item in vars(module).items() if counts(*item))


def _function(function: FunctionType) -> Any:
    """A user's function: its code, and the variables and modules that it names."""
    code = function.__code__
    steps = [step for each in _nested(code) for step in dis.get_instructions(each)]

    def named_by(*operations: str) -> list[str]:
        return sorted({step.argval for step in steps if step.opname in operations})

    def used(value: Any, attributes: list[str]) -> Any:
        if not isinstance(value, ModuleType) or _is_library(value.__name__):
            return value
        members = vars(value)
        return [used(members[name], [a for a in attributes if a != name]) for name in attributes if name in members]

    variables = {name: function.__globals__.get(name) for name in named_by("LOAD_GLOBAL", "LOAD_NAME")}
    variables |= zip(code.co_freevars, [cell.cell_contents for cell in function.__closure__ or ()], strict=True)
    outputs = {*named_by("STORE_GLOBAL", "STORE_DEREF")}  # a counter or a log grows as the function runs
    outputs |= {step.argval for step, following in pairwise(steps) if following.argval == "append"}
    imports = named_by("IMPORT_NAME")
    packages = [function.__globals__.get("__package__") or "", *imports] if imports else []
    return (
        _code(code),
        (function.__defaults__, function.__kwdefaults__),
        [used(variables[name], named_by("LOAD_ATTR", "LOAD_METHOD")) for name in sorted(variables.keys() - outputs)],
        [_syntax(path.read_bytes()) for name in packages if not _is_library(name) for path in _files(name)],
    )


def _code(code: CodeType) -> Any:
    """The syntax of a function. Where its source is lost or has changed since, its bytecode stands in."""
    with suppress(OSError, SyntaxError):
        source = textwrap.dedent(inspect.getsource(code))
        in_cell = linecache.cache[code.co_filename][1] is None  # type: ignore[misc]  # a cell has no timestamp
        whole_file = "".join(linecache.getlines(code.co_filename))
        if in_cell or code in _nested(compile(whole_file, code.co_filename, "exec")):
            return _syntax(source), code.co_names if code.co_name == "<lambda>" else None
    constants = [[item for item in each.co_consts if not isinstance(item, CodeType)] for each in _nested(code)]
    return [(each.co_code, each.co_names) for each in _nested(code)], constants


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@cache
def _syntax(source: str | bytes) -> str:
    """A hash of the syntax tree without docstrings. Empty fields are left out, as each Python adds some."""

    def plain(node: Any) -> Any:
        match node:
            case ast.Constant(value):
                return ascii(value)
            case ast.AST():
                return [type(node).__name__, *([name, plain(part)] for name, part in ast.iter_fields(node) if part)]
            case list():
                is_text = [isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant) for each in node]
                return [plain(each) for each, skipped in zip(node, is_text, strict=True) if not skipped]
        return node

    return fingerprint(repr(plain(ast.parse(source))))


def _in_kit(module: str) -> bool:
    return module.partition(".")[0] == "combemb_lib"


def _location(module: str) -> Path | None:
    """The file or folder of a module's top package. Looking that up runs nothing."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(module.partition(".")[0]):
            return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])))
    return None


def _files(module: str) -> list[Path]:
    location = _location(module)
    return [] if location is None else sorted(location.rglob("*.py")) if location.is_dir() else [location]


@cache
def _is_library(module: str) -> bool:
    """Whether a module is Python's own, or lies where an installer put it, on whatever path."""
    if _in_kit(module) or module == "__main__":
        return bool(_PLUMBING.match(module))
    if module.partition(".")[0] in sys.stdlib_module_names:
        return True
    location = _location(module)
    return location is not None and location.parent != Path.cwd() and any(location.parent.glob("*.dist-info"))
