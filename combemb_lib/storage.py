"""Atomic writes, content hashes, and the one file format: safetensors arrays described by JSON, with no pickle."""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

FORMAT_VERSION = 2
StrPath = str | os.PathLike[str]


class DamagedFileError(ValueError):
    """A stored file is truncated, altered, or not one of ours. A cache treats this as a miss."""


class Storable:
    """An object that `save` can hold at any depth: `class Split(Storable, stored_as="split")`.

    A file knows it by `stored_as` and holds its declared fields, by default those of the dataclass.
    """

    stored_as: ClassVar[str]

    def __init_subclass__(cls, stored_as: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.stored_as = stored_as or f"class {cls.__name__}"
        owner = STORABLE.get(cls.stored_as, cls)
        if stored_as and owner.__module__.startswith("combemb_lib.") and owner.__module__ != cls.__module__:
            raise ValueError(f"The name {stored_as!r} belongs to the kit's {owner.__name__}. Choose another.")
        STORABLE[cls.stored_as] = cls

    @classmethod
    def stored_fields(cls) -> list[str]:
        return [field.name for field in fields(cls)]  # type: ignore[arg-type]

    def to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.stored_fields()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        declared = set(cls.stored_fields())
        faults = [f"lacks {name!r}" for name in sorted(declared - state.keys())]
        faults += [f"has an unknown {name!r}" for name in sorted(state.keys() - declared)]
        if faults:
            raise ValueError(f"The stored {cls.__name__} {' and '.join(faults)}. Load it with the code that saved it.")
        restored = cls.__new__(cls)
        vars(restored).update(state)
        return restored


STORABLE: dict[str, type[Storable]] = {}
Restore = Callable[[str, dict[str, Any], int], Any]  # makes an object from its stored name, state and format version


def stored_class(name: str) -> type[Storable]:
    if name not in STORABLE:
        raise ValueError(f"The file holds a {name}. Define or import that class, then load it again.")
    return STORABLE[name]


def _restore(name: str, state: dict[str, Any], version: int) -> Any:
    return stored_class(name).from_state(state)


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block succeeds, so that no reader sees half a file."""
    path = Path(path).expanduser()
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        advice = "Free some space or choose a writable folder (COMBEMB_DATA moves the caches)"
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. {advice}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def fingerprint(*values: Any) -> str:
    """A 128-bit content hash of anything that `save` accepts. The order of a dict's keys does not matter."""
    arrays: dict[str, np.ndarray] = {}
    return _checksum(json.dumps(_flatten(values, arrays, canonical=True)), arrays)


def save(path: StrPath, kind: str, value: Any) -> None:
    """Write nested dicts, lists, tuples, scalars, arrays and `Storable` objects. `kind` says what the file is."""
    arrays: dict[str, np.ndarray] = {}
    tree = json.dumps(_flatten(value, arrays))
    header = {"format_version": str(FORMAT_VERSION), "kind": kind, "checksum": _checksum(tree, arrays)}
    arrays["tree"] = np.frombuffer(tree.encode(), np.uint8)  # an array, since safetensors limits a header's size
    with atomic_path(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, header))


def load(path: StrPath, kind: str, restore: Restore = _restore) -> Any:
    """Read what `save` wrote, after checking its kind, format version and checksum."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no {kind} file at {path}.")
    damaged = f"{path} is damaged or is not a CombEmb {kind} file. Restore it from a copy, or make it again."
    try:
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version, found, checksum = int(header["format_version"]), header["kind"], header["checksum"]
        tree = arrays.pop("tree").tobytes().decode()
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(damaged) from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}. Upgrade.")
    if checksum != _checksum(tree, arrays):
        raise DamagedFileError(damaged)
    if found != kind:
        raise DamagedFileError(f"{path} holds a saved {found}, not a saved {kind}.")
    return _rebuild(json.loads(tree), arrays, lambda name, state: restore(name, state, version))


def _checksum(tree: str, arrays: dict[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_128(tree.encode())
    for _, array in sorted(arrays.items()):
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _flatten(value: Any, arrays: dict[str, np.ndarray], canonical: bool = False) -> Any:
    """Turn `value` into JSON data, moving its numeric arrays into `arrays`."""

    def flatten(item: Any) -> Any:
        return _flatten(item, arrays, canonical)

    match value:
        case np.generic():
            return flatten(value.item())
        case None | bool() | int() | float() | str():
            return value
        case os.PathLike():
            return os.fspath(value)
        case list():
            return [flatten(item) for item in value]
        case tuple():
            return {"tuple": flatten(list(value))}
        case dict():
            keys = sorted(value, key=str) if canonical else list(value)
            return {"dict": [[flatten(key), flatten(value[key])] for key in keys]}
        case np.ndarray() if value.dtype.kind in "OU":
            return {"items": flatten(value.tolist()), "dtype": value.dtype.kind}
        case np.ndarray():
            arrays[name := str(len(arrays))] = np.asarray(value, order="C")
            return {"array": name}
        case Storable():
            return {"class": value.stored_as, "state": flatten(value.to_state())}
    raise TypeError(f"Cannot store a {type(value).__name__}: use arrays, numbers, text, lists and dicts.")


def _rebuild(tree: Any, arrays: dict[str, np.ndarray], restore: Callable[[str, dict[str, Any]], Any]) -> Any:
    def rebuild(part: Any) -> Any:
        return _rebuild(part, arrays, restore)

    match tree:
        case list():
            return [rebuild(item) for item in tree]
        case {"tuple": items}:
            return tuple(rebuild(items))
        case {"dict": pairs}:
            return dict(rebuild(pairs))
        case {"items": items, "dtype": dtype}:
            return np.array(rebuild(items), dtype=dtype)
        case {"array": name}:
            return arrays[name]
        case {"class": name, "state": state}:
            return restore(name, rebuild(state))
    return tree
