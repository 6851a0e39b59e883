"""Miniatures of the official layouts, each with its known traps."""

import gzip
import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest
import torchvision
from PIL import Image

from combemb_lib.backbones import DINOV2
from combemb_lib.datasets import benchmarks, features, load_dataset
from combemb_lib.datasets.files import SkippedFilesWarning

CONCEPTS = benchmarks.NUS_WIDE_CONCEPTS.split()


def write_texts(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def file_names(data):
    return [Path(path).name for path in data.paths]


@pytest.mark.parametrize(("name", "label_key"), [("cifar10", "labels"), ("cifar100", "fine_labels")])
def test_cifar(data_folder, monkeypatch, name, label_key):
    official = getattr(torchvision.datasets, name.upper())
    root, rows = data_folder / official.base_folder, np.random.default_rng(0).integers(256, size=(2, 3072), dtype="u1")
    root.mkdir()
    assert (benchmarks.BENCHMARKS[name].download.url, benchmarks.BENCHMARKS[name].download.md5) == (
        official.url,
        official.tgz_md5,
    )

    def write(file, content):
        (root / file).write_bytes(pickle.dumps(content))
        return hashlib.md5((root / file).read_bytes()).hexdigest()

    for part in ("train_list", "test_list"):
        files = [file for file, _ in getattr(official, part)]
        monkeypatch.setattr(official, part, [[file, write(file, {"data": rows, label_key: [1, 0]})] for file in files])
    monkeypatch.setitem(official.meta, "md5", write(official.meta["filename"], {official.meta["key"]: ["a", "b"]}))
    data = load_dataset(name)
    assert (data.name, data.class_names, data.labels[-2:].tolist()) == (name, ["a", "b"], [1, 0])
    assert data.inputs[0, 0, 1].tolist() == rows[0, [1, 1025, 2049]].tolist()
    assert data.is_train.tolist() == [True] * (len(data) - 2) + [False] * 2
    assert np.array_equal(load_dataset(root.rename(data_folder / "copy")).inputs, data.inputs)
    (data_folder / "copy" / files[0]).write_bytes(b"altered")
    with pytest.raises(ValueError, match="differs from the official"):
        load_dataset(data_folder / "copy")


@pytest.fixture
def cub(data_folder, write_images):
    root = data_folder / "CUB_200_2011"
    write_images(root / "images", "001.Wren/z.jpg", "001.Wren/z_rgb.jpg", "002.Auk/a.jpg")
    Image.new("L", (30, 20)).save(root / "images/002.Auk/grey.jpg")
    tables = {
        "images.txt": "1 001.Wren/z.jpg\n2 002.Auk/grey.jpg\n3 002.Auk/a.jpg\n",
        "image_class_labels.txt": "3 2\n1 1\n2 2\n",
        "train_test_split.txt": "2 0\n3 1\n1 1\n",
        "classes.txt": "1 001.Wren\n2 002.Auk\n",
    }
    write_texts(root, tables)
    return root


def test_cub_joins_its_lists_on_the_image_id(cub):
    for data in (load_dataset("cub"), load_dataset(cub)):
        assert (file_names(data), data.class_names) == (["z.jpg", "grey.jpg", "a.jpg"], ["Wren", "Auk"])
        assert (data.labels.tolist(), data.is_train.tolist()) == ([0, 1, 1], [True, False, True])
        assert np.asarray(data.inputs).shape == (3, 224, 224, 3)
    (cub / "images/002.Auk/a.jpg").unlink()
    with pytest.raises(ValueError, match=r"(?s)not a complete copy.*a\.jpg"):
        load_dataset("cub")


def test_cub100_keeps_its_species_in_alphabetical_order(cub):
    species = Path(benchmarks.__file__).with_name("cub100_species.txt").read_text().split()
    assert species == sorted(set(species)) and len(species) == 100
    with pytest.raises(ValueError, match="species are absent"):
        load_dataset("cub100")
    names = ["Wren", *species[::-1]]
    write_texts(cub, {"classes.txt": "".join(f"{n} {n:03}.{name}\n" for n, name in enumerate(names, 1))})
    data = load_dataset("cub100")
    assert (file_names(data), data.labels.tolist(), data.class_names) == (["grey.jpg", "a.jpg"], [99, 99], species)


def test_a_features_name_embeds_the_benchmark_with_dinov2(cub, monkeypatch):
    asked = []
    monkeypatch.setattr(features, "frozen_features", lambda X, *how: asked.append((X.shape, *how)) or np.eye(3))
    data = load_dataset("cub-features", device="cpu")
    assert asked == [((3, 224, 224, 3), DINOV2, "cpu")]
    assert (data.name, data.inputs.shape, data.is_train.sum()) == ("cub-features", (3, 3), 2)


def test_tiny_imagenet(data_folder, write_images):
    root = data_folder / "tiny-imagenet-200"
    pictures = ["train/n1/images/n1_0.JPEG", "train/n2/images/n2_0.JPEG", "val/images/val_0.JPEG", "test/images/t.JPEG"]
    write_images(root, *pictures)
    tables = {
        "wnids.txt": "n2\nn1\n",
        "words.txt": "n0\tentity\nn1\ttree frog, frog\nn2\treel\n",
        "train/n1/n1_boxes.txt": "n1_0.JPEG\t0\t0\t9\t9\n",
        "train/n2/n2_boxes.txt": "n2_0.JPEG\t0\t0\t9\t9\n",
        "val/val_annotations.txt": "val_0.JPEG\tn2\t0\t0\t9\t9\n",
    }
    write_texts(root, tables)
    data = load_dataset("tiny-imagenet")
    assert (data.class_names, data.labels.tolist()) == (["tree frog", "reel"], [0, 1, 1])
    assert (data.inputs.shape, data.is_train.tolist()) == ((3, 64, 64, 3), [True, True, False])


def test_nus_wide_from_hashing_lists(data_folder, write_images):
    with pytest.raises(FileNotFoundError, match="Put or link your copy"):
        load_dataset("nus-wide")

    def line(name, *concepts):
        return f"images/{name}.jpg {' '.join(str(int(each in concepts)) for each in CONCEPTS)} \n"

    root = data_folder / "nus-wide"
    write_images(root, "images/a.jpg", "images/q.jpg")
    database = line("a", "sky") + line("gone", "tree") + line("a", "lake")
    write_texts(root, {"database.txt": database, "train.txt": line("a", "sky"), "test.txt": line("q", "mountain")})
    with pytest.warns(SkippedFilesWarning, match="gone.jpg"):
        data = load_dataset("nus-wide")
    assert (file_names(data), data.is_train.tolist()) == (["a.jpg", "q.jpg"], [True, False])
    assert [[CONCEPTS[each] for each in np.flatnonzero(row)] for row in data.labels] == [["sky", "lake"], ["mountain"]]


def test_nus_wide_from_the_official_layout(tmp_path, write_images):
    write_images(tmp_path / "Flickr", "actor/1.jpg", "actor/2.jpg", "zoo/3.jpg")
    flags = dict.fromkeys(CONCEPTS, "0\n0\n0\n") | {
        "person": "1\n0\n1\n",
        "lake": "-1130179\n0\n1\n",
        "zebra": "0\n1\n0\n",
    }
    write_texts(tmp_path, {f"Groundtruth/AllLabels/Labels_{name}.txt": text for name, text in flags.items()})
    lists = {
        "Imagelist.txt": "C:\\Data\\Flickr\\actor\\1.jpg\nactor\\2.jpg\nzoo\\3.jpg\n",
        "TestImagelist.txt": "zoo\\3.jpg",
    }
    write_texts(tmp_path / "ImageList", lists)
    data = load_dataset(tmp_path)
    assert (file_names(data), data.labels.sum(1).tolist(), data.is_train.tolist()) == (
        ["1.jpg", "3.jpg"],
        [1, 2],
        [1, 0],
    )


def test_fashion_mnist_in_the_data_folder_needs_no_network(data_folder):
    images, labels = np.random.default_rng(0).integers(256, size=(3, 28, 28, 1), dtype="u1"), np.uint8([9, 0, 3])
    (root := data_folder / "fashion-mnist").mkdir()
    for part, rows in (("train", slice(2)), ("t10k", slice(2, 3))):
        (root / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + images[rows].tobytes()))
        (root / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + labels[rows].tobytes()))
    data = load_dataset("fashion-mnist")
    assert np.array_equal(data.inputs, images) and data.is_train.tolist() == [True, True, False]
    assert [data.class_names[label] for label in data.labels] == ["Ankle boot", "T-shirt/top", "Dress"]
    (cut := root / "t10k-images-idx3-ubyte.gz").write_bytes(cut.read_bytes()[:-20])
    with pytest.raises(ValueError, match="not a complete copy"):
        load_dataset("fashion-mnist")
