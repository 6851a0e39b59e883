"""Image files as a lazy uint8 array. Each file is decoded once, into a cache keyed by its content."""

import hashlib
import io
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from tqdm import tqdm
from xxhash import xxh3_128, xxh3_128_hexdigest

from combemb_lib.datasets.cache import ItemCache
from combemb_lib.storage import StrPath

PHOTO_SHAPE = (224, 224, 3)
DECODER_VERSION = 2  # part of the caches' names: raise it when `decode` changes its output
DECODING_THREADS = min(8, os.cpu_count() or 1)
SETTLING_NS = 2 * 10**9  # a file this fresh could change again without its timestamps showing it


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
        cache, settled = ItemCache("file-hashes"), time.time_ns() - SETTLING_NS
        stamps, changed_at = zip(*map(_stamp, self.paths), strict=True) if len(self) else ((), ())
        known = cache.get(stamps)
        new = [row for row, stamp in enumerate(stamps) if stamp not in known]
        with ThreadPoolExecutor(DECODING_THREADS) as pool:
            for rows in batched(new, 1024):
                hashes = dict(zip(rows, pool.map(_hash_file, self.paths[rows]), strict=True))
                cache.put({stamps[row]: hashes[row] for row in rows if changed_at[row] < settled})
                known |= {stamps[row]: hashes[row] for row in rows}
        return [known[stamp].hex() for stamp in stamps]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> Any:
        chosen = self.paths[rows]
        if isinstance(chosen, str):
            return np.asarray(ImageFiles([chosen], self.image_shape))[0]
        return ImageFiles(chosen, self.image_shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        pixels, keys = np.empty(self.shape, np.uint8), self.keys
        for rows in batched(range(len(self)), 256):
            found: dict[str, Any] = self._decoded.get([keys[row] for row in rows])
            found |= self._decode({keys[row]: self.paths[row] for row in rows if keys[row] not in found})
            for row in rows:
                if isinstance(found[keys[row]], UnreadableImageError):
                    raise found[keys[row]]
                pixels[row] = np.frombuffer(found[keys[row]], np.uint8).reshape(self.image_shape)
        return pixels if dtype is None else pixels.astype(dtype, copy=False)

    def __repr__(self) -> str:
        return f"<ImageFiles {self.shape}>"

    def unreadable(self) -> dict[str, str]:
        """Decode every file that is not cached yet, and return {path: reason} for those that fail."""
        keys, reasons = self.keys, dict[str, str]()
        path_of, missing = dict(zip(keys, self.paths, strict=True)), self._decoded.missing(keys)
        for some in batched(progress([key for key in path_of if key in missing], "Reading images"), 64):
            decoded = self._decode({key: path_of[key] for key in some})
            reasons |= {key: error.reason for key, error in decoded.items() if isinstance(error, UnreadableImageError)}
        return {path: reasons[key] for path, key in zip(self.paths, keys, strict=True) if key in reasons}

    @property
    def _decoded(self) -> ItemCache:
        return ItemCache(f"pixels-v{DECODER_VERSION}-{'x'.join(map(str, self.image_shape))}")

    def _decode(self, path_of: dict[str, str]) -> dict[str, bytes | UnreadableImageError]:
        """Decode and cache the files of {key: path}."""

        def attempt(key: str) -> bytes | UnreadableImageError:
            try:
                pixels = decode(path_of[key], self.image_shape).tobytes()
                if _hash_file(path_of[key]).hex() == key:
                    return pixels
                return UnreadableImageError(path_of[key], "it changed while it was being read")
            except Exception as error:  # Pillow's decoders raise many kinds on damaged files
                return UnreadableImageError(path_of[key], why_unreadable(error))

        with ThreadPoolExecutor(DECODING_THREADS) as pool:
            results = dict(zip(path_of, pool.map(attempt, path_of), strict=True))
        self._decoded.put({key: pixels for key, pixels in results.items() if isinstance(pixels, bytes)})
        return results


def as_image_files(
    paths: StrPath | Iterable[StrPath] | ImageFiles, image_shape: tuple[int, ...] = PHOTO_SHAPE
) -> ImageFiles:
    """One file, several files or an `ImageFiles`, decoded to `image_shape`: (height, width, 1 or 3)."""
    if isinstance(paths, ImageFiles):
        return ImageFiles(paths.paths, image_shape)
    return ImageFiles([paths] if isinstance(paths, str | os.PathLike) else paths, image_shape)


def content_of(inputs: np.ndarray | ImageFiles) -> Any:
    """What stands for `inputs` in a cache key: an array itself, or the hashes and shape of files."""
    return (inputs.keys, inputs.shape) if isinstance(inputs, ImageFiles) else inputs


def decode(file: StrPath | io.BytesIO, image_shape: tuple[int, ...] = PHOTO_SHAPE) -> np.ndarray:
    """The (H, W, C) uint8 pixels of a file in any format that Pillow reads; the first frame, if it has several."""
    with Image.open(file) as image:
        image.draft(None, (2 * max(image_shape),) * 2)  # JPEG can skip detail that resizing would discard
        ImageOps.exif_transpose(image, in_place=True)
        return to_pixels(image, image_shape)


def to_pixels(image: Image.Image, image_shape: tuple[int, ...]) -> np.ndarray:
    """A Pillow image of any mode as (H, W, C) uint8."""
    height, width, channels = image_shape
    if image.mode[0] in "IF":  # Pillow would clip 12-bit, 16-bit and float values rather than scale them
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(min=0)
        brightest = values.max()
        white = next(level for level in (1, 255, 4095, 65535, brightest) if level >= brightest)
        image = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB").resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(image if channels == 3 else image.convert("L")).reshape(image_shape)


def why_unreadable(error: Exception) -> str:
    """A failure to open or decode a file, in its owner's words."""
    match error:
        case UnidentifiedImageError():
            return "not an image in a format that Pillow reads"
        case Image.DecompressionBombError():
            return f"over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels"
        case OSError(strerror=str(reason)):
            return reason.lower()
    return f"damaged ({error})"


def batched(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Consecutive lists of `size` items; the last may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def progress(items: Iterable[Any] | None, task: str, **options: Any) -> Any:
    """A progress bar that appears only once the work has taken a few seconds."""
    return tqdm(items, task, delay=3, leave=False, **options)


def _stamp(path: str) -> tuple[str, int]:
    """What identifies one state of a file without reading it, and when that state began."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise UnreadableImageError(path, why_unreadable(error)) from error
    state = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return xxh3_128_hexdigest(ascii(state).encode()), max(status.st_mtime_ns, status.st_ctime_ns)


def _hash_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, xxh3_128).digest()  # type: ignore[arg-type]
    except OSError as error:
        raise UnreadableImageError(path, why_unreadable(error)) from error
