import os

import numpy as np
import pytest
from PIL import Image

from combemb_lib.datasets import ImageFiles, images, load_dataset


def test_files_index_like_an_array_and_are_decoded_once(tmp_path, write_images, monkeypatch):
    paths = write_images(tmp_path, "a.png", "b.png", "c.png")
    files, expected = ImageFiles(paths, (8, 8, 3)), np.stack([Image.open(path) for path in paths])
    assert files.shape == expected.shape and (np.asarray(files) == expected).all()
    monkeypatch.delattr(images, "open_image")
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


def test_lack_of_memory_is_not_called_damage(tmp_path, write_images, monkeypatch):
    def exhaust(*_):
        raise MemoryError

    files = ImageFiles(write_images(tmp_path, "a.png"))
    monkeypatch.setattr(Image.Image, "resize", exhaust)
    with pytest.raises(ValueError, match="a.png: out of memory"):
        np.asarray(files)


def test_files_are_read_without_a_usable_cache(tmp_path, write_images, monkeypatch):
    (path,) = write_images(tmp_path, "photos/a.png")
    monkeypatch.setenv("COMBEMB_DATA", str(path / "below a file"))
    with pytest.warns(UserWarning, match="Cannot use the cache") as caught:
        assert np.array_equal(load_dataset(tmp_path / "photos").inputs[0], Image.open(path))
    assert len(caught) == 1


def test_slow_files_are_read_in_threads_and_keep_their_order(tmp_path, write_images, monkeypatch):
    paths = write_images(tmp_path, *(f"{number}.png" for number in range(20)))
    monkeypatch.setattr(images, "QUICK_SECONDS", 1e-5)
    assert np.array_equal(ImageFiles(paths, (8, 8, 3)), np.stack([Image.open(path) for path in paths]))


def test_small_images_are_not_cached_enlarged(tmp_path, write_images, data_folder):
    np.asarray(ImageFiles(write_images(tmp_path, "a.png")))
    assert not list(data_folder.glob("cache/pixels*"))
