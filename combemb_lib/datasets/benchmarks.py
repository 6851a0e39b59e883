"""The benchmarks, read from their official layouts. Each pools its labelled parts and marks `is_train`."""

import gzip
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from combemb_lib.datasets.dataset import Dataset
from combemb_lib.datasets.downloads import Archive, LooseFiles
from combemb_lib.datasets.files import describe_skipped, usable_images
from combemb_lib.datasets.images import ImageFiles
from combemb_lib.locations import data_dir

FASHION_CLASSES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
NUS_WIDE_CONCEPTS = (
    "sky clouds person water animal grass buildings window plants lake ocean road flowers sunset reflection rocks "
    "vehicle snow tree beach mountain"
)


def read_cifar(root: Path, name: str) -> Dataset:
    """torchvision checks each file's MD5 before it unpickles it."""
    from torchvision.datasets import CIFAR10, CIFAR100

    official = CIFAR10 if name == "cifar10" else CIFAR100
    reader = type(official.__name__, (official,), {"base_folder": root.name})
    try:
        train, test = reader(root.parent, train=True), reader(root.parent, train=False)
    except RuntimeError as error:
        raise ValueError("a file is missing, or differs from the official one") from error
    images, labels = np.concatenate([train.data, test.data]), np.array(train.targets + test.targets, np.int64)
    return Dataset(np.ascontiguousarray(images), labels, train.classes, name, np.arange(len(images)) < len(train))


def read_fashion_mnist(root: Path) -> Dataset:
    """The four gzipped IDX files, in which bytes follow a header of fixed length."""

    def pooled(kind: str, header: int) -> list[np.ndarray]:
        files = (root / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return [np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header) for file in files]

    images = np.concatenate(pooled("images-idx3", header=16)).reshape(-1, 28, 28, 1)
    train, test = pooled("labels-idx1", header=8)
    labels, is_train = np.concatenate([train, test]).astype(np.int64), np.arange(len(images)) < len(train)
    return Dataset(images, labels, FASHION_CLASSES.split(","), "fashion-mnist", is_train)


def read_cub(root: Path, name: str = "cub") -> Dataset:
    """CUB-200-2011. "cub100" keeps the 100 species of the reported results, numbered alphabetically.

    Rows go by class, test images first. The splits depend on that order.
    """
    files, classes, is_train, folders = (
        dict(_fields(root / f"{table}.txt", " "))
        for table in ("images", "image_class_labels", "train_test_split", "classes")
    )
    species = {class_id: folder.partition(".")[2] for class_id, folder in folders.items()}
    class_names = [species[class_id] for class_id in sorted(species, key=int)]
    if name == "cub100":
        class_names = Path(__file__).with_name("cub100_species.txt").read_text().split()
        if absent := sorted(set(class_names) - set(species.values())):
            raise ValueError(f"{len(absent)} of the 100 species are absent, among them {absent[0]}")
    label_of = {image: class_names.index(kind) for image in files if (kind := species[classes[image]]) in class_names}
    ids = sorted(label_of, key=lambda image: (label_of[image], is_train[image], int(image)))
    images = _all_images([root / "images" / files[image] for image in ids], root, side=224)
    labels = np.array([label_of[image] for image in ids], np.int64)
    return Dataset(images, labels, class_names, name, np.array([is_train[image] == "1" for image in ids]))


def read_tiny_imagenet(root: Path) -> Dataset:
    """The training and validation images; the test images have no labels. Classes go by sorted WordNet id."""
    wnids, words = sorted((root / "wnids.txt").read_text().split()), dict(_fields(root / "words.txt", "\t"))
    rows = []
    for label, wnid in enumerate(wnids):
        folder = root / "train" / wnid
        rows += [(folder / "images" / file, label, True) for file, _ in _fields(folder / f"{wnid}_boxes.txt", "\t")]
    for file, rest in _fields(root / "val" / "val_annotations.txt", "\t"):
        rows.append((root / "val" / "images" / file, wnids.index(rest.split()[0]), False))
    paths, labels, is_train = zip(*rows, strict=True)
    class_names = [words[wnid].split(",")[0] for wnid in wnids]
    images = _all_images(paths, root, side=64)
    return Dataset(images, np.array(labels, np.int64), class_names, "tiny-imagenet", np.array(is_train))


def read_nus_wide(root: Path) -> Dataset:
    """The images with any of the 21 commonest concepts, from the official layout or from the usual hashing lists.

    Copies of NUS-WIDE lack some images, so those are skipped and listed.
    """
    concepts = NUS_WIDE_CONCEPTS.split()
    if (root / "ImageList").is_dir():
        files, test = (_nus_wide_paths(root / "ImageList" / f"{part}Imagelist.txt") for part in ("", "Test"))
        columns = [(root / "Groundtruth" / "AllLabels" / f"Labels_{each}.txt").read_text() for each in concepts]
        flags = np.stack([np.array(column.split()) == "1" for column in columns], axis=1)
    else:
        parts = [part for part in ("database", "train") if (root / f"{part}.txt").exists()] + ["test"]
        lists = [_fields(root / f"{part}.txt", " ") for part in parts]
        files, test = [file for rows in lists for file, _ in rows], [file for file, _ in lists[-1]]
        flags = np.loadtxt([rest for rows in lists for _, rest in rows], np.int8, ndmin=2) == 1
    if flags.shape != (len(files), len(concepts)):
        raise ValueError(f"its labels have shape {flags.shape}, not {len(files)} images by {len(concepts)} concepts")

    names, position = np.unique(files, return_inverse=True)  # a file may be listed twice, with different labels
    labels = np.zeros((len(names), len(concepts)), np.int64)
    np.maximum.at(labels, position, flags)
    wanted = np.flatnonzero(labels.any(axis=1))
    images, usable, skipped = usable_images([os.path.abspath(root / file) for file in names[wanted]], str(root), 224)
    rows = wanted[usable]
    return Dataset(images, labels[rows], concepts, "nus-wide", ~np.isin(names[rows], test), skipped)


@dataclass(frozen=True)
class Benchmark:
    """How to get a benchmark, read it, and recognise a copy: it has all the files named in one of `marks`."""

    reader: Callable[[Path], Dataset]
    download: Archive | LooseFiles | None
    marks: tuple[str, ...] = ()

    def read(self, root: Path | None = None) -> Dataset:
        """Read the copy at `root`; by default the one in the data folder, which is downloaded if need be."""
        root = root or (self.download.fetch() if self.download else _own_copy_of_nus_wide())
        try:
            return self.reader(root)
        except (FileNotFoundError, KeyError, ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            advice = "Replace it with a whole copy; in the data folder, a deleted download is fetched again"
            raise ValueError(f"{root} is not a complete copy of the benchmark. {advice}. Found: {error}") from error


CIFAR_URL = "https://www.cs.toronto.edu/~kriz"
CIFAR10 = Archive(f"{CIFAR_URL}/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a", "cifar-10-batches-py")
CIFAR100 = Archive(f"{CIFAR_URL}/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85", "cifar-100-python")
CUB = Archive(
    "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz?download=1",
    "97eceeb196236b17998738112f37df78",
    "CUB_200_2011",
)
TINY_IMAGENET = Archive(
    "http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de", "tiny-imagenet-200"
)
FASHION_MNIST = LooseFiles(
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
    {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    },
    "fashion-mnist",
)

BENCHMARKS = {
    "fashion-mnist": Benchmark(read_fashion_mnist, FASHION_MNIST),  # no marks: MNIST's files have the same names
    "cifar10": Benchmark(partial(read_cifar, name="cifar10"), CIFAR10, ("batches.meta",)),
    "cifar100": Benchmark(partial(read_cifar, name="cifar100"), CIFAR100, ("meta train test",)),
    "cub": Benchmark(read_cub, CUB, ("images.txt image_class_labels.txt",)),
    "cub100": Benchmark(partial(read_cub, name="cub100"), CUB),
    "tiny-imagenet": Benchmark(read_tiny_imagenet, TINY_IMAGENET, ("wnids.txt words.txt",)),
    "nus-wide": Benchmark(read_nus_wide, None, ("ImageList/Imagelist.txt", "database.txt test.txt")),
}


def benchmark_in(folder: Path) -> Benchmark | None:
    """The benchmark whose official layout `folder` has, if any."""
    for benchmark in BENCHMARKS.values():
        if any(all((folder / file).is_file() for file in files.split()) for files in benchmark.marks):
            return benchmark
    return None


def _own_copy_of_nus_wide() -> Path:
    root = data_dir() / "nus-wide"
    if not root.is_dir():
        raise FileNotFoundError(
            f"NUS-WIDE's images have no public download. Put or link your copy at {root}: either the official "
            "ImageList, Groundtruth and Flickr folders, or the 21-concept lists database.txt and test.txt with images/."
        )
    return root


def _nus_wide_paths(image_list: Path) -> list[str]:
    """Lines name a folder and a file, with backslashes, sometimes after the authors' own drive and folders."""
    return [
        "/".join(["Flickr", *line.strip().split("\\")[-2:]]) for line in image_list.read_text().strip().splitlines()
    ]


def _fields(table: Path, separator: str) -> list[tuple[str, str]]:
    """(first field, the rest) for each line."""
    lines = table.read_text(encoding="utf-8").splitlines()
    return [line.strip().partition(separator)[::2] for line in lines if line.strip()]


def _all_images(paths: Sequence[Path], root: Path, side: int) -> ImageFiles:
    images, _, skipped = usable_images([str(path) for path in paths], str(root), side)
    if skipped:
        raise ValueError(f"{len(skipped):,} unusable image(s)\n{describe_skipped(skipped)}")
    return images
