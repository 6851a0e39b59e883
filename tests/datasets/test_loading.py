import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.datasets import FakeData, ImageFolder
from torchvision.transforms import ToTensor

from combemb_lib.datasets import load_dataset

IMAGES = np.random.default_rng(0).integers(256, size=(4, 5, 6, 3), dtype=np.uint8)


def test_digits():
    data = load_dataset("digits")
    assert (data.inputs.shape, data.inputs.dtype, data.inputs.max()) == ((1797, 8, 8, 1), np.uint8, 255)
    assert data.class_names[data.labels[7]] == "7" and data.paths is None


@pytest.mark.parametrize(
    "images", [IMAGES, IMAGES / 255, IMAGES.astype(float), torch.from_numpy(IMAGES).permute(0, 3, 1, 2), list(IMAGES)]
)
def test_images_in_any_usual_form(images):
    data = load_dataset(images, [0, 1, -1, 1])
    assert data.inputs.dtype == np.uint8 and np.array_equal(data.inputs, IMAGES)


@pytest.mark.parametrize(
    "labels", [["b", "a", None, "b"], np.array(["b", "a", "", "b"]), ["b", "a", -1, "b"], ["b", "a", np.nan, "b"]]
)
def test_text_labels(labels):
    data = load_dataset((np.eye(4), labels))
    assert (data.labels.tolist(), data.class_names, data.inputs.dtype) == ([1, 0, -1, 1], ["a", "b"], np.float32)


@pytest.mark.parametrize("labels", [[2, 0, None, 2], [2.0, 0.0, -1.0, 2.0], np.array([[2], [0], [-1], [2]])])
def test_numbers_stay_class_ids(labels):
    assert load_dataset(np.eye(4), labels).labels.tolist() == [2, 0, -1, 2]


def test_npz(tmp_path):
    flags = np.eye(4, 2, dtype=bool)
    np.savez(tmp_path / "mine.npz", images=IMAGES, labels=flags, class_names=["x", "y"], is_train=[1, 1, 0, 0])
    data = load_dataset(str(tmp_path / "mine.npz"))
    assert (data.name, data.class_names, data.is_train.sum()) == ("mine", ["x", "y"], 2)
    assert np.array_equal(data.inputs, IMAGES) and np.array_equal(data.labels, flags)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": IMAGES}, r"holds \['x'\]"),
        ({"images": IMAGES, "labels": [0, 1]}, "bad.npz: y must hold one label for each of X's 4 rows"),
        ({"images": IMAGES, "labels": np.array([0, 1, None, 1])}, "not of objects"),
        ({"images": IMAGES, "labels": [0, 1, 2, -2]}, "y holds -2"),
        ({"images": IMAGES, "labels": [0, 1, 2, 0.5]}, "whole numbers"),
        ({"images": IMAGES, "labels": [0, 1, 2, 2], "class_names": ["a"]}, "need 3 class names"),
        ({"images": IMAGES - 128.0, "labels": [0] * 4}, "without normalising"),
        ({"features": np.full((4, 2), np.nan), "labels": [0] * 4}, "NaN"),
    ],
)
def test_a_bad_npz_names_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path / "bad.npz")


def test_a_truncated_npz(tmp_path):
    np.savez(path := tmp_path / "cut.npz", images=IMAGES, labels=[0] * 4)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match="damaged"):
        load_dataset(path)


def test_torchvision_sets_with_and_without_a_transform():
    plain, tensors = (load_dataset(FakeData(5, (3, 6, 7), 3, transform=each)) for each in (None, ToTensor()))
    assert plain.inputs.shape == (5, 6, 7, 3) and np.array_equal(plain.inputs, tensors.inputs)
    assert plain.labels.tolist() == [label for _, label in FakeData(5, (3, 6, 7), 3)]


def test_a_torchvision_folder_stays_on_disk(tmp_path, write_images):
    write_images(tmp_path, "cat/a.png", "dog/b.png")
    Image.new("L", (20, 9)).save(tmp_path / "dog" / "c.png")
    data = load_dataset(ImageFolder(tmp_path))
    assert (data.class_names, data.labels.tolist(), data.inputs.shape) == (["cat", "dog"], [0, 1, 1], (3, 20, 20, 3))
    assert data.paths[2].endswith("c.png")
    assert load_dataset(data.inputs, ["x", "y", ""]).inputs is data.inputs


def test_an_unknown_source_gets_a_suggestion():
    with pytest.raises(FileNotFoundError, match="Did you mean 'cifar10'"):
        load_dataset("CIFAR-10")
    with pytest.raises(TypeError, match="Cannot load a dict"):
        load_dataset({"images": IMAGES})
