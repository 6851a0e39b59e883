import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from combemb_lib.datasets.decoding import decode, to_pixels

SHAPE = (16, 24, 3)
GREY = np.add.outer(np.arange(16) * 8, np.arange(24) * 5).astype(np.uint8)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], axis=2)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.fromarray(GREY), GREY[..., None]),
        ("sixteen.png", Image.fromarray(GREY.astype(np.uint16) * 257), GREY[..., None]),
        ("twelve.tif", Image.fromarray(GREY.astype(np.uint16) * 16), GREY[..., None]),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), GREY[..., None]),
        ("cmyk.JPG", Image.fromarray(COLOUR).convert("CMYK"), COLOUR),
        ("palette.gif", Image.fromarray(COLOUR).quantize(), COLOUR),
        ("opaque.webp", Image.fromarray(COLOUR).convert("RGBA"), COLOUR),
        ("clear.png", Image.new("RGBA", (24, 16), (9, 9, 9, 0)), 255),
        ("clear-grey.png", Image.new("LA", (24, 16), (9, 0)), 255),
    ],
)
def test_every_mode_gives_the_picture_that_one_sees(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    assert np.abs(decode(tmp_path / name, SHAPE).astype(int) - expected).mean() < 4


@pytest.mark.parametrize("name", ["turned.jpg", "turned.tif", "turned.png"])
def test_a_photograph_taken_sideways_is_turned_upright(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(COLOUR)).save(tmp_path / name, exif=exif, quality=95)
    assert np.abs(decode(tmp_path / name, SHAPE).astype(int) - COLOUR).mean() < 4


def test_heic(tmp_path):
    """Written by another process, so that nothing here has told Pillow of the format."""
    np.save(tmp_path / "pixels.npy", np.rot90(COLOUR))
    script = (
        "import numpy, pillow_heif; from PIL import Image; pillow_heif.register_heif_opener(); exif = Image.Exif(); "
        "exif[0x0112] = 6; Image.fromarray(numpy.load('pixels.npy')).save('a.HEIC', exif=exif.tobytes(), quality=95)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.abs(decode(tmp_path / "a.HEIC", SHAPE).astype(int) - COLOUR).mean() < 4


def brightness(values):
    return to_pixels(Image.fromarray(values), SHAPE).mean()


@pytest.mark.parametrize(
    ("dtype", "peak", "hot"), [(np.uint16, 3900, 4200), (np.uint16, 3900, 65535), (np.float32, 1, 1.02)]
)
def test_one_pixel_does_not_change_a_deep_images_brightness(dtype, peak, hot):
    values = (GREY / GREY.max() * peak).astype(dtype)
    changed = values.copy()
    changed[3, 3] = hot
    assert brightness(values) == pytest.approx(brightness(changed), abs=1) and 115 < brightness(values) < 135


@given(st.floats(0, 6).map(lambda power: 10**power))
@example(1.0)
@example(255.0)
@example(4095.0)
def test_a_slightly_brighter_deep_image_looks_alike_and_none_is_black(peak):
    values = np.minimum(GREY / np.float32(200), 1) * np.float32(peak)
    assert brightness(values) == pytest.approx(brightness(values * np.float32(1.02)), rel=0.04)
    assert brightness(values) > 30


@pytest.mark.parametrize(("ink", "background"), [(255, 0), (235, 0), (0, 255), (180, 255)])
def test_line_art_on_transparency_is_visible(ink, background):
    drawing = np.full((16, 24, 4), ink, np.uint8)
    drawing[..., 3] = 255 * np.eye(16, 24)
    expected = np.where(np.eye(16, 24), ink, background)
    assert np.array_equal(to_pixels(Image.fromarray(drawing), SHAPE)[..., 0], expected)


@pytest.mark.parametrize("mode", ["L", "RGB", "P", "1", "CMYK", "RGBA"])
@pytest.mark.parametrize("shape", [(7, 9, 3), (40, 40, 1)])
def test_ordinary_images_give_the_pixels_that_stored_models_were_fitted_on(mode, shape):
    image = Image.fromarray(COLOUR).convert(mode)
    expected = image.convert("RGB").resize((shape[1], shape[0]), Image.Resampling.BICUBIC)
    assert to_pixels(image, shape).tobytes() == (expected if shape[2] == 3 else expected.convert("L")).tobytes()
