"""Discovery and sorting, through the library, a notebook and the command, at a usual size and at ten times that."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from combemb_lib import load_dataset
from combemb_lib.cli import notebooks
from combemb_lib.collection import Collection, Sorter
from combemb_lib.discovery import discover
from tests.speed.bench import alone, synthetic_features, timed


def discovery(bench):
    """Synthetic features of 100 classes, with five labels for half of them."""
    yield from _at_both_sizes(_discovery, bench, bench.size(10_000, 600))


def sorting(bench):
    """A folder of noisy digits, with class folders for seven of the ten. Its pixels serve as features."""
    yield from _at_both_sizes(_sorting, bench, bench.size(600, 120))


def _at_both_sizes(cases, bench, count):
    usual, tenfold = (dict(cases(bench, factor * count)) for factor in (1, 10))
    for case, seconds in usual.items():
        yield alone(case.format(f"{count:,}"), seconds, tenfold[case])


def _discovery(bench, count):
    features, truth = synthetic_features(count, n_classes=100, separation=0.8)
    y = np.where((truth < 50) & (np.arange(count) < 500), truth, -1)
    seconds, found = timed(discover, features, y)
    yield "discover, {} features", seconds
    yield "classify, {} later features", timed(found.classify, features)[0]
    seconds, sorter = timed(Sorter, features, y)
    yield "Starting a Sorter, {} features", seconds

    def answer_a_page():
        rows, _ = sorter.next_page(24)
        fits = truth[rows] == truth[rows[0]]
        sorter.answer(int(truth[rows[0]]), yes=rows[fits], no=rows[~fits])

    yield "A page and its answer, {} features", timed(answer_a_page, repeats=9)[0]


def _sorting(bench, count):
    digits, rng, root = load_dataset("digits"), np.random.default_rng(0), bench.scratch / f"sorting-{count}-images"
    photos, results = root / "photos", root / "results"
    for number, row in enumerate(np.arange(count) % len(digits)):
        is_named = digits.labels[row] < 7 and number < count // 4
        folder = photos / (f"digit {digits.labels[row]}" if is_named else "unlabelled")
        folder.mkdir(parents=True, exist_ok=True)
        pixels = digits.inputs[row, ..., 0] + rng.normal(0, 8, (8, 8))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
    seconds, _ = timed(lambda: Collection(photos, results, "pixels").next_page())
    yield "Collection, to its first page, {} small images", seconds
    yield "combemb export, {} small images", _command("export", results, root / "sorted")
    later = photos / "unlabelled"
    yield "combemb predict, {} small images", _command("predict", results, later, "--output", root / "names.csv")
    (source,), profile = notebooks.find(["10"]), "quick" if bench.scale == 1 else "smoke"
    parameters = {"dataset": str(photos), "output_dir": str(root / "by-notebook"), "profile": profile}
    parameters["settings"] = {"backbone": "pixels"}
    yield "Notebook 10, {} small images", timed(notebooks.execute, source, root / source.name, parameters, cwd=root)[0]


def _command(*arguments):
    command = [Path(sys.executable).with_name("combemb"), *arguments]
    return timed(subprocess.run, command, check=True, capture_output=True)[0]
