import os
from pathlib import Path

import pytest
from PIL import Image

from combemb_lib.datasets import files, images, load_dataset
from combemb_lib.datasets.files import SkippedFilesWarning

pytestmark = pytest.mark.filterwarnings(
    "error::combemb_lib.datasets.SkippedFilesWarning", "ignore::combemb_lib.datasets.LabelWarning"
)

LAYOUTS = {
    "classes": {"cat/a.png": "cat", "big dog/b.JPG": "big dog", "c.bmp": "", "Unlabeled/deep/d.png": ""},
    "nested": {"bird/wren/a.png": "bird/wren", "bird/tit/b.png": "bird/tit", "cat/c.png": "cat"},
    "parts": {"train/cat/a.png": "cat", "val/cat/b.png": "cat", "train/train/c.png": "train", "test/d.png": ""},
    "parts inside classes": {"cat/train/a.png": "cat", "cat/test/b.png": "cat", "dog/train/c.png": "dog"},
    "a class called train": {"train/a.png": "train", "car/b.png": "car"},
    "train and unlabelled": {"train/cat/a.png": "cat", "train/dog/b.png": "dog", "unlabelled/c.png": ""},
    "labelled and not": {"labeled/cat/a.png": "cat", "labeled/dog/b.png": "dog", "unlabeled/c.png": ""},
    "unzipped": {"trip/cat/a.png": "cat", "trip/dog/b.png": "dog", "trip/c.png": ""},
    "one class": {"cat/a.png": "cat"},
    "flat": {"a.png": "", "b.png": ""},
    "parts by other names": {"training_set/cats/a.png": "cats", "test_set/cats/b.png": "cats", "Val2017/c.png": ""},
    "prefixed parts": {"seg_train/seg_train/sea/a.png": "sea", "seg_test/seg_test/sea/b.png": "sea"},
    "no parts": {"steam train/a.png": "steam train", "blood test/b.png": "blood test", "test2/c.png": "test2"},
    "sorted and not": {"sorted/cat/a.png": "cat", "sorted/dog/b.png": "dog", "Unsorted/May/c.png": ""},
    "a pile for each group": {"bird/wren/a.png": "bird/wren", "bird/unknown/b.png": "", "cat/c.png": "cat"},
    "only a pile": {"unlabelled/May/a.png": "", "unlabelled/June/b.png": ""},
    "accents": {"cafe\u0301/e\u0301 1.png": "caf\u00e9", "007/a.png": "007", "NA/b.png": "NA"},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_give_labels(tmp_path, write_images, layout):
    write_images(tmp_path, *layout)
    data = load_dataset(tmp_path)
    names = [[*data.class_names, ""][label] for label in data.labels]
    found = dict(zip((Path(path).relative_to(tmp_path).as_posix() for path in data.paths), names, strict=True))
    assert found == layout


def test_a_tree_marks_its_training_part(tmp_path, write_images):
    write_images(tmp_path, "test/cat/a.png", "train/cat/b.png", "val/cat/c.png")
    assert load_dataset(tmp_path).is_train.tolist() == [False, True, False]


def test_hidden_and_system_files_are_not_data(tmp_path, write_images):
    write_images(tmp_path, "cat/a.png", "cat/._a.png", "cat/.ipynb_checkpoints/a.png", "__MACOSX/cat/a.png")
    (tmp_path / "cat" / "Thumbs.db").write_text("system")
    assert len(load_dataset(tmp_path)) == 1


def test_every_unusable_file_is_named_each_time(tmp_path, write_images, monkeypatch):
    _, cut, _ = write_images(tmp_path, "cat/good.png", "cat/cut.jpg", "dog/good.png")
    cut.write_bytes(cut.read_bytes()[:-30])
    (tmp_path / "cat" / "empty.png").touch()
    (tmp_path / "notes.txt").write_text("words")
    Image.new("L", (50, 50)).save(tmp_path / "dog" / "huge.png")
    Image.new("L", (8, 8)).save(tmp_path / "dog" / "no suffix", "PNG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    for _ in range(2):
        with pytest.warns(SkippedFilesWarning, match=r"(?s)cut.jpg: damaged.*empty.*2,000 pixels.*notes.txt: not an"):
            data = load_dataset(tmp_path)
        assert (len(data), len(data.skipped)) == (3, 4)


@pytest.mark.parametrize(("largest", "side"), [(20, 20), (300, 224)])
def test_mixed_sizes_are_brought_to_one_and_never_past_the_largest(tmp_path, write_images, largest, side):
    write_images(tmp_path, "a.png")
    Image.new("L", (largest, 10)).save(tmp_path / "b.png")
    assert load_dataset(tmp_path).inputs.shape == (2, side, side, 3)


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
def test_links_are_followed_but_not_in_circles(tmp_path, write_images):
    write_images(tmp_path, "photos/cat/a.png", "elsewhere/b.png")
    (tmp_path / "photos" / "dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos" / "cat" / "up").symlink_to(tmp_path / "photos")
    data = load_dataset(tmp_path / "photos")
    assert (len(data), data.class_names) == (2, ["cat", "dog"])


def test_a_folder_that_was_read_before_is_reopened_without_opening_a_file(tmp_path, write_images, monkeypatch):
    monkeypatch.setattr(images, "SETTLING_NS", -(10**12))
    write_images(tmp_path, "cat/a.png", "dog/b.png")
    load_dataset(tmp_path)
    monkeypatch.setattr(images, "_hash_file", None)
    monkeypatch.setattr(Image, "open", None)
    assert load_dataset(tmp_path).inputs.shape == (2, 8, 8, 3)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such files")
def test_pipes_and_dead_links_are_skipped(tmp_path, write_images):
    write_images(tmp_path, "a.png")
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "loop.png").symlink_to(tmp_path / "loop.png")
    with pytest.warns(SkippedFilesWarning, match="(?s)loop.png: too many.*pipe.png: a folder or special"):
        assert len(load_dataset(tmp_path)) == 1


def test_an_empty_or_oversized_folder_is_refused(tmp_path, write_images, monkeypatch):
    with pytest.raises(ValueError, match="no readable images"):
        load_dataset(tmp_path)
    write_images(tmp_path, "a.png", "b.png", "c.png")
    monkeypatch.setattr(files, "MAX_FILES", 2)
    with pytest.raises(ValueError, match="more than 2 files"):
        load_dataset(tmp_path)
