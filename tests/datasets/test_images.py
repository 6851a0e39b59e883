import os

import numpy as np
import pytest
from PIL import Image

from combemb_lib.datasets import ImageFiles, images
from combemb_lib.datasets.images import decode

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


def test_files_index_like_an_array_and_are_decoded_once(tmp_path, write_images, monkeypatch):
    paths = write_images(tmp_path, "a.png", "b.png", "c.png")
    files, expected = ImageFiles(paths, (8, 8, 3)), np.stack([Image.open(path) for path in paths])
    assert files.shape == expected.shape and (np.asarray(files) == expected).all()
    monkeypatch.delattr(images, "decode")
    for rows in (1, -1, slice(1, None), [2, 0, 2], np.array([True, False, True]), slice(0)):
        assert np.array_equal(np.asarray(files[rows]), expected[rows])


def test_settled_files_are_hashed_once_but_a_change_is_noticed(tmp_path, write_images, monkeypatch):
    monkeypatch.setattr(images, "SETTLING_NS", -(10**12))
    first, second = write_images(tmp_path, "a.bmp", "b.bmp")
    files = ImageFiles([first, second], (8, 8, 3))
    keys = files.keys
    with monkeypatch.context() as patch:
        patch.setattr(images, "_hash_file", None)
        assert files.keys == keys
    np.asarray(files)
    first.write_bytes(second.read_bytes())
    os.utime(first, (1, 1))
    assert files.keys == [keys[1]] * 2 and (files[0] == files[1]).all()


def test_a_missing_or_damaged_file_is_named(tmp_path):
    (tmp_path / "text.png").write_text("no picture")
    with pytest.raises(ValueError, match="text.png: not an image"):
        np.asarray(ImageFiles([tmp_path / "text.png"]))
    with pytest.raises(ValueError, match="gone.png"):
        np.asarray(ImageFiles([tmp_path / "gone.png"]))
