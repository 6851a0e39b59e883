"""Everything else that a user waits for."""

import subprocess
import sys
import time
import warnings
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from combemb_lib import load_dataset
from combemb_lib.backbones import DINOV2, fastest_dinov2
from combemb_lib.cli import notebooks as kit_notebooks
from combemb_lib.collection import Collection, write_demonstration
from combemb_lib.datasets.features import frozen_features
from combemb_lib.datasets.inputs import encode_labels
from combemb_lib.devices import resolve_device
from combemb_lib.discovery import estimate_class_count
from combemb_lib.experiments import Config, run
from combemb_lib.methods import CombEmb
from combemb_lib.retrieval import mean_average_precision
from combemb_lib.studies.snapshots import tsne_snapshot
from tests.speed.bench import agree, alone, split_of, timed, training_part, versus


def folder(bench):
    """Embedding the groceries as JPEG files. DINOv2-S is downloaded once, and loading it is not timed."""
    import timm
    from torchvision import datasets, transforms

    device, groceries = resolve_device(), load_dataset("groceries")
    network = timm.create_model(DINOV2, pretrained=True, num_classes=0, img_size=224).eval().to(device)
    resize = transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)
    standardise = transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    transform = transforms.Compose([resize, transforms.ToTensor(), standardise])

    @torch.inference_mode()
    def plain(root):
        loader = torch.utils.data.DataLoader(datasets.ImageFolder(root, transform), batch_size=32)
        return torch.cat([network(images.to(device)) for images, _ in loader]).cpu().numpy()

    def ours(root):
        return frozen_features(load_dataset(root).inputs, fastest_dinov2(device))

    def write(size, n_files):
        root, rows = bench.scratch / f"photographs-{size[0]}", np.linspace(0, len(groceries) - 1, n_files, dtype=int)
        (root / "class").mkdir(parents=True)
        for row in rows:
            Image.fromarray(groceries.pictures[row]).resize(size).save(root / "class" / f"{row:04}.jpg", quality=92)
        return root, groceries.labels[rows]

    warm_up, _ = write((300, 300), 2)
    plain(warm_up), ours(warm_up)
    for size, n_files in [((500, 375), bench.size(300, 4)), ((4000, 3000), bench.size(32, 2))]:
        root, labels = write(size, n_files)
        (plain_seconds, theirs), (seconds, features) = timed(plain, root), timed(ours, root)
        features, theirs = normalize(features), normalize(theirs)
        check = agree("mean cosine", (features * theirs).sum(1).mean(), 1, 0.02)
        if n_files >= 300:  # fewer give too noisy an mAP
            check += "; " + agree("mAP", _map_among(features, labels), _map_among(theirs, labels), 0.005)
        check += f"; a second run takes {timed(ours, root)[0]:.2f} s"
        case = f"Embedding {n_files} JPEG files of {size[0]} × {size[1]}"
        speed_up = 2 if device.type == "cpu" else 1
        yield versus(case, seconds, "timm with a DataLoader", plain_seconds, speed_up, check)


def _map_among(features, labels):
    """The mAP of each image searching all the others."""
    others = ~np.eye(len(labels), dtype=bool)
    scores = features @ features.T
    has_a_match = np.flatnonzero(np.bincount(labels)[labels] > 1)
    return np.mean(
        [mean_average_precision(scores[[n]][:, others[n]], labels[[n]], labels[others[n]]) for n in has_a_match]
    )


def imports(bench):
    """A new Python process, up to the end of one import."""
    for statement in ("import combemb_lib.retrieval", "from combemb_lib import CombEmb", "import torch, sklearn.base"):
        yield alone(statement, timed(subprocess.run, [sys.executable, "-c", statement], check=True, repeats=3)[0])


def loading(bench):
    """`load_dataset` on an .npz of features, and on class folders of small images for the first and second time."""
    archive, first, second = [], [], []
    for factor in (1, 10):
        features, labels = bench.features(bench.size(60_000, 100) * factor)
        np.savez(path := bench.scratch / "features.npz", features=features, labels=labels)
        archive.append(timed(load_dataset, path)[0])
        path.unlink()
        root = bench.scratch / f"classes-{factor}"
        noise = np.random.default_rng(factor).integers(256, size=(bench.size(2000, 10) * factor, 32, 32, 3), dtype="u1")
        for number, pixels in enumerate(noise):
            (root / str(number % 10)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / str(number % 10) / f"{number}.jpg")
        time.sleep(2)  # the timestamps of fresher files are not trusted
        for times in (first, second):
            times.append(timed(load_dataset, root)[0])
    yield alone(f"Loading {len(features) // 10:,} features", *archive)
    yield alone(f"Loading a folder of {len(noise) // 10:,} small images", *first)
    yield alone("Loading that folder again", *second)


def class_count(bench):
    times = []
    for factor in (10, 1):
        inputs, labels = training_part(*bench.features(bench.size(60_000, 600) * factor))
        labels = encode_labels(labels, len(labels))[1]
        times.insert(0, timed(estimate_class_count, inputs, labels)[0])
    yield alone(f"Estimating the class count, {len(inputs):,} features", *times)


def tsne(bench):
    count = bench.size(2000, 50)
    result = run(Config(dataset=load_dataset(bench.features(25 * count)), method="itq"))
    yield alone(f"t-SNE of {count:,} points", *(timed(tsne_snapshot, {"": result}, n)[0] for n in (count, 10 * count)))


def widgets(bench):
    """From a change of a control to the finished picture, without the browser's part."""
    usual, tenfold = ({name: _redraw(widget) for name, widget in _widgets(bench, factor)} for factor in (1, 10))
    for name, seconds in usual.items():
        yield alone(f"Widget: {name}", seconds, tenfold[name], target="200 ms", met=seconds <= 0.2)


def _redraw(widget):
    return timed(widget.refresh, repeats=5)[0]


def _widgets(bench, factor):
    """Each widget at its lesson's size, times `factor`."""
    from combemb_lib.lessons import explorers, toy_classes
    from combemb_lib.widgets import search_explorer

    digits, rng = load_dataset("digits"), np.random.default_rng(0)
    rows = np.arange(len(digits.labels) * factor) % len(digits.labels)
    data = load_dataset((digits.inputs[rows], digits.labels[rows]))
    split, model = split_of(data.labels), CombEmb(steps=bench.size(40)).fit(*training_part(data.inputs, data.labels))

    points, classes = (np.repeat(array, factor, axis=0) for array in toy_classes(n_seen=3, seed=0))
    coarse = [LogisticRegression().fit(points[classes < 3], classes[classes < 3] == seen) for seen in range(3)]
    yield "toy partition", explorers.partition_explorer(points, classes, 3, coarse)
    yield "meta-classes", explorers.meta_class_explorer({"clustering": model.meta_class_sets_}, data, split)
    embedding, labels = model.transform(data.inputs[: 200 * factor]), data.labels[: 200 * factor]
    yield "pairs", explorers.pair_explorer({"π": embedding @ embedding.T}, labels, np.isin(labels, split.novel), 0.85)
    yield "search", search_explorer(model, data, split)
    classes = {"class_names": data.class_names, "seen": split.seen, "novel": split.novel, "labels": data.labels}
    yield "t-SNE", explorers.tsne_explorer(classes | {"coordinates": {"map": rng.normal(size=(len(rows), 2))}})
    write_demonstration(photographs := bench.scratch / f"demonstration-{factor}", 170 * factor)
    with warnings.catch_warnings(action="ignore"):  # about the demonstration's one damaged file
        grid = Collection(photographs, bench.scratch / f"sorting-{factor}", "pixels").review()
    yield "sorting grid", SimpleNamespace(refresh=lambda: grid.receive("turn", token=grid.page["token"], pages=1))


def notebooks(bench):
    """Each notebook in order, in the quick profile. Later ones reuse the runs that earlier ones cached."""
    total, parameters = 0.0, {} if bench.scale == 1 else {"profile": "smoke"}
    for source in kit_notebooks.find([]):
        own = {name: value for name, value in parameters.items() if name in kit_notebooks.default_parameters(source)}
        seconds, _ = timed(kit_notebooks.execute, source, bench.scratch / source.name, own, cwd=bench.scratch)
        total += seconds
        yield alone(f"Notebook {source.stem}", seconds)
    yield alone("All the notebooks", total, target="15 min", met=total <= 900)
