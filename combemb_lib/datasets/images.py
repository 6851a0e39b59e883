"""Image files as a lazy uint8 array. Large ones are decoded once, into a cache keyed by their content."""

import copy
import os
import stat
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import Any, cast

import numpy as np
from tqdm import tqdm
from xxhash import xxh3_128, xxh3_128_hexdigest

from combemb_lib.datasets.cache import ItemCache
from combemb_lib.datasets.decoding import (
    DECODER_VERSION,
    PHOTO_SHAPE,
    load_upright,
    open_image,
    to_pixels,
    why_unreadable,
)
from combemb_lib.storage import StrPath

DECODING_THREADS = min(8, os.cpu_count() or 1)
SETTLING_NS = 2 * 10**9  # a file this fresh could change again without its timestamps showing it
QUICK_SECONDS = 0.001  # for one file


class UnreadableImageError(ValueError):
    """A file is missing, damaged, too large or not an image."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"Cannot read {self.path}: {self.reason}."


class ImageFiles:
    """Files that behave as an (N, H, W, C) uint8 array without being held in memory.

    `files[3]` gives pixels, `files[rows]` gives another `ImageFiles`, and `np.asarray(files)` gives all the pixels.
    Every picture is turned upright, laid on white and squashed, uncropped, to `image_shape`.
    """

    dtype = np.dtype(np.uint8)
    ndim = 4

    def __init__(self, paths: Iterable[StrPath], image_shape: tuple[int, ...] = PHOTO_SHAPE) -> None:
        self.paths = np.array([os.path.abspath(os.path.expanduser(path)) for path in paths], dtype=object)
        self.image_shape = tuple(int(side) for side in image_shape)
        if len(image_shape) != 3 or min(image_shape) < 1 or image_shape[2] not in (1, 3):
            raise ValueError(f"Image files decode to (height, width, 1 or 3 channels), not to {image_shape}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.image_shape)

    @property
    def keys(self) -> list[str]:
        """A hash of each file's present content. Files whose size and timestamps are known are not read again."""
        return _intact(_file_keys(self.paths.tolist()))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> Any:
        chosen, part = self.paths[rows], copy.copy(self)
        part.paths = np.array(chosen, object, ndmin=1)
        return np.asarray(part)[0] if isinstance(chosen, str) else part

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        pixels, keys, cache = np.empty(self.shape, np.uint8), self.keys, _pixel_cache(self.image_shape)
        for rows in batched(range(len(self)), 256):
            found = cache.get([keys[row] for row in rows])
            path_of = {keys[row]: self.paths[row] for row in rows if keys[row] not in found}
            decoded = _intact(_decode(path_of, self.image_shape, enlarge=True))
            found |= {key: content for key, (_, content) in zip(path_of, decoded, strict=True)}
            for row in rows:
                pixels[row] = np.frombuffer(found[keys[row]], np.uint8).reshape(self.image_shape)
        return pixels if dtype is None else pixels.astype(dtype, copy=False)

    def __repr__(self) -> str:
        return f"<ImageFiles {self.shape}>"


def inspect_files(paths: list[str], image_shape: tuple[int, ...]) -> tuple[int, dict[str, str]]:
    """Return the longest side of any readable image, and {path: reason} for the other files.

    Content that was not met before is decoded, which also fills the cache of `image_shape`.
    """
    key_of = dict(zip(paths, _file_keys(paths), strict=True))
    path_of = {key: path for path, key in key_of.items() if isinstance(key, str)}
    cache = ItemCache(f"image-sides-v{DECODER_VERSION}")
    sides = cache.get(list(path_of))
    reasons: dict[Any, str] = {key: key.reason for key in key_of.values() if isinstance(key, UnreadableImageError)}
    for keys in batched(progress([key for key in path_of if key not in sides], "Reading images"), 256):
        results = dict(zip(keys, _decode({key: path_of[key] for key in keys}, image_shape, enlarge=False), strict=True))
        reasons |= {key: result.reason for key, result in results.items() if isinstance(result, UnreadableImageError)}
        new = {key: b"%d" % result[0] for key, result in results.items() if isinstance(result, tuple)}
        cache.put(new)
        sides |= new
    longest = max(map(int, sides.values()), default=1)
    return longest, {path: reasons[key] for path, key in key_of.items() if key in reasons}


def as_image_files(
    paths: StrPath | Iterable[StrPath] | ImageFiles, image_shape: tuple[int, ...] = PHOTO_SHAPE
) -> ImageFiles:
    """One file, several files or an `ImageFiles`, decoded to `image_shape`: (height, width, 1 or 3)."""
    if isinstance(paths, ImageFiles):
        return paths if paths.image_shape == tuple(image_shape) else ImageFiles(paths.paths, image_shape)
    return ImageFiles([paths] if isinstance(paths, str | os.PathLike) else paths, image_shape)


def content_of(inputs: np.ndarray | ImageFiles) -> Any:
    """What stands for `inputs` in a cache key: an array itself, or the hashes and shape of files."""
    return (inputs.keys, inputs.shape) if isinstance(inputs, ImageFiles) else inputs


def progress(items: Iterable[Any] | None, task: str, **options: Any) -> Any:
    """A progress bar that appears only once the work has taken a few seconds."""
    return tqdm(items, task, delay=3, leave=False, **options)


def _pixel_cache(image_shape: tuple[int, ...]) -> ItemCache:
    return ItemCache(f"pixels-v{DECODER_VERSION}-{'x'.join(map(str, image_shape))}")


def _decode(
    path_of: dict[str, str], image_shape: tuple[int, ...], enlarge: bool
) -> list[tuple[int, bytes] | UnreadableImageError]:
    """(longest side, pixels) of each file of {key: path}. Without `enlarge`, a small image is only checked.

    An image smaller than `image_shape` is not cached: it would fill much space and save little time.
    """
    key_of, large = {path: key for key, path in path_of.items()}, {}

    def read(path: str) -> tuple[int, bytes]:
        with open_image(path) as image:
            side = max(image.size)
            is_large = side >= max(image_shape[:2])
            load_upright(image, image_shape)
            wanted = is_large or enlarge or image.mode not in ("L", "RGB")  # other modes can fail to convert
            pixels = to_pixels(image, image_shape).tobytes() if wanted else b""
        if _hash_file(path).hex() != key_of[path]:
            raise OSError(0, "it changed while it was being read")
        if is_large:
            large[key_of[path]] = pixels
        return side, pixels

    results = _in_threads(read, list(key_of))
    _pixel_cache(image_shape).put(large)
    return results


def _file_keys(paths: list[str]) -> list[str | UnreadableImageError]:
    """Each file's content hash, looked up under its size and timestamps if they are known."""
    cache, settled = ItemCache("file-hashes"), time.time_ns() - SETTLING_NS
    keys: list[Any] = [_attempt(_stamp, path) for path in paths]
    stamps = {row: stamp for row, stamp in enumerate(keys) if isinstance(stamp, tuple)}
    known = cache.get([stamp for stamp, _ in stamps.values()])
    for rows in batched((row for row, (stamp, _) in stamps.items() if stamp not in known), 4096):
        lasting = {}
        for row, digest in zip(rows, _in_threads(_hash_file, [paths[row] for row in rows]), strict=True):
            stamp, changed_at = stamps[row]
            keys[row] = digest.hex() if isinstance(digest, bytes) else digest
            if isinstance(digest, bytes) and changed_at < settled:
                lasting[stamp] = digest
        cache.put(lasting)
    return [known[key[0]].hex() if isinstance(key, tuple) else key for key in keys]


def _stamp(path: str) -> tuple[str, int]:
    """What identifies one state of a file without reading it, and when that state began."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would never end
        raise OSError(0, "a folder or special file that cannot be read as an image")
    state = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return xxh3_128_hexdigest(ascii(state).encode()), max(status.st_mtime_ns, status.st_ctime_ns)


def _hash_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        digest = xxh3_128()
        while block := file.read(2**16):
            digest.update(block)
    return digest.digest()


def _attempt[T](work: Callable[[str], T], path: str) -> T | UnreadableImageError:
    try:
        return work(path)
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        return UnreadableImageError(path, why_unreadable(error))


def _in_threads[T](work: Callable[[str], T], paths: list[str]) -> list[T | UnreadableImageError]:
    """`work` on each file. Threads start only once a file proves slow: on small ones they would fight for the GIL."""
    results: list[T | UnreadableImageError] = []
    started = time.perf_counter()
    while len(results) < len(paths) and time.perf_counter() - started < QUICK_SECONDS * (len(results) + 10):
        results.append(_attempt(work, paths[len(results)]))
    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        return results + list(pool.map(partial(_attempt, work), paths[len(results) :]))


def _intact[T](results: list[T | UnreadableImageError]) -> list[T]:
    for result in results:
        if isinstance(result, UnreadableImageError):
            raise result
    return cast(list[T], results)
