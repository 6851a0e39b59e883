"""From an image file, or a Pillow image of any mode, to 8-bit pixels."""

import io
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from combemb_lib.storage import StrPath

PHOTO_SHAPE = (224, 224, 3)
DECODER_VERSION = 2  # part of the caches' names: raise it when `decode` changes its output
USUAL_WHITES = (1, 255, 4095, 65535)  # of float, 8-bit, 12-bit and 16-bit data
LIGHT = 216  # a grey level that hardly shows on white


@cache
def image_suffixes() -> frozenset[str]:
    """The suffixes that Pillow knows. The first call teaches it HEIC."""
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return frozenset(Image.registered_extensions())


def open_image(file: StrPath | io.BytesIO) -> Image.Image:
    """`Image.open`, for HEIC too."""
    image_suffixes()
    return Image.open(file)


def decode(file: StrPath | io.BytesIO, image_shape: tuple[int, ...] = PHOTO_SHAPE) -> np.ndarray:
    """The (H, W, C) uint8 pixels of a file; the first frame, if it has several."""
    with open_image(file) as image:
        return to_pixels(load_upright(image, image_shape), image_shape)


def load_upright(image: Image.Image, image_shape: tuple[int, ...]) -> Image.Image:
    """Read an opened file's pixels, in the detail that `image_shape` needs, and turn them by its EXIF tag."""
    if image.format in ("JPEG", "MPO"):  # these can skip detail that resizing would discard
        image.draft(None, (2 * max(image_shape),) * 2)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def to_pixels(image: Image.Image, image_shape: tuple[int, ...]) -> np.ndarray:
    """A Pillow image of any mode as (H, W, C) uint8."""
    height, width, channels = image_shape
    if image.mode[0] in "IF":  # Pillow would clip 12-bit, 16-bit and float values rather than scale them
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = _on_background(image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(image.convert("RGB" if channels == 3 else "L")).reshape(image_shape)


def stack_pictures(images: Sequence[Image.Image], image_shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Pillow images as (N, H, W, C) uint8: by default at their own size if they share a small one, else as photos."""
    images = [ImageOps.exif_transpose(image) for image in images]
    if image_shape is None:
        (width, height), *others = {image.size for image in images}
        image_shape = PHOTO_SHAPE if others or max(width, height) > PHOTO_SHAPE[0] else (height, width, 3)
    return np.stack([to_pixels(image, image_shape) for image in images])


def why_unreadable(error: Exception) -> str:
    """A failure to open or decode a file, in its owner's words."""
    match error:
        case UnidentifiedImageError():
            return "not an image in a format that Pillow reads"
        case Image.DecompressionBombError():
            return f"over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels"
        case _ if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            return "out of memory while decoding it; shrink it, or free some memory"
        case FileNotFoundError():
            return "no such file"
        case OSError(strerror=str(reason)):
            return reason.lower()
    return f"damaged ({error})"


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Files do not say which value is white. An image that reaches a quarter of a usual white is scaled by that one.

    Between those ranges white rises smoothly with the image's peak, so that like images stay alike.
    """
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(min=0)
    peak = max(float(np.quantile(values, 0.999, method="lower")), 1)  # a hot pixel does not count
    peaks = [level for white in USUAL_WHITES for level in (white / 4, white)]
    white = np.exp(np.interp(np.log(peak), np.log(peaks), np.log(np.repeat(USUAL_WHITES, 2))))
    scale = 255 / max(round(float(white), 6), peak)
    return Image.fromarray((values * scale).round().clip(max=255).astype(np.uint8))


def _on_background(image: Image.Image) -> Image.Image:
    """Lay an RGBA image on white, or on black if nearly all of it would vanish on white."""
    visible = image.getchannel("A").point(lambda alpha: 255 * (alpha > 31))
    greys = image.convert("L").histogram(visible)
    is_light = sum(greys[LIGHT:]) > 0.99 * sum(greys)
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if is_light else "white"), image)
