"""Atomic writes, content hashes, and the one file format: safetensors arrays described by JSON, with no pickle."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

FORMAT_VERSION = 1
StrPath = str | os.PathLike[str]


class DamagedFileError(ValueError):
    """A stored file is truncated, altered, or not one of ours. A cache treats this as a miss."""


class Storable:
    """An object that `save` can hold at any depth. By default its state is its attributes."""

    def to_state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        restored = cls.__new__(cls)
        vars(restored).update(state)
        return restored

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        _STORABLE[cls.__name__] = cls


_STORABLE: dict[str, type[Storable]] = {}  # files name their classes, so a class's name is part of the format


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


def load(path: StrPath, kind: str) -> Any:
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
    return _rebuild(json.loads(tree), arrays)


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
            return {"class": type(value).__name__, "state": flatten(value.to_state())}
    raise TypeError(f"Cannot store a {type(value).__name__}: use arrays, numbers, text, lists and dicts.")


def _rebuild(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    match tree:
        case list():
            return [_rebuild(item, arrays) for item in tree]
        case {"tuple": items}:
            return tuple(_rebuild(items, arrays))
        case {"dict": pairs}:
            return dict(_rebuild(pairs, arrays))
        case {"items": items, "dtype": dtype}:
            return np.array(_rebuild(items, arrays), dtype=dtype)
        case {"array": name}:
            return arrays[name]
        case {"class": name, "state": state}:
            if name not in _STORABLE:
                raise ValueError(f"The file holds a {name}. Define or import that class, then load it again.")
            return _STORABLE[name].from_state(_rebuild(state, arrays))
    return tree
