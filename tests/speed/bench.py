"""What the items share: their data, trained models, timers and the check that two answers agree."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from combemb_lib import load_dataset, open_set_split
from combemb_lib.methods import METHODS
from combemb_lib.retrieval import evaluate_codes


@dataclass
class Bench:
    scratch: Path
    scale: float = 1.0  # below 1, a rehearsal
    features_file: str | None = None
    images_file: str | None = None
    models: dict = field(default_factory=dict)

    def size(self, count, least=1):
        return max(round(count * self.scale), least)

    @cached_property
    def _features(self):
        if self.features_file:
            data = load_dataset(self.features_file)
            return data.inputs, data.labels
        return synthetic_features(60_000, n_classes=10)

    def features(self, count, seed=0):
        """Rows and labels. If the source has too few, each row blends two of a class, keeping its mean and spread."""
        (rows, labels), rng = self._features, np.random.default_rng(seed)
        if count <= len(rows) and not seed:
            chosen = rng.permutation(len(rows))[:count]
            return rows[chosen], labels[chosen]
        drawn, blends = rng.choice(labels, count), np.empty((count, rows.shape[1]), np.float32)
        for label in np.unique(drawn):
            members, places = rows[labels == label], drawn == label
            first, second = rng.integers(len(members), size=(2, places.sum()))
            blends[places] = (members[first] + members[second]) * 0.5**0.5 + (1 - 2**0.5) * members.mean(0)
        return blends, drawn

    def images(self, count):
        """32 x 32 colour images and labels: by default, ten blocky patterns under noise."""
        if self.images_file:
            data = load_dataset(self.images_file)
            return data.inputs[:count], data.labels[:count]
        rng, labels = np.random.default_rng(0), np.arange(count) % 10
        patterns = rng.integers(64, size=(10, 4, 4, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
        return patterns[labels] + rng.integers(192, size=(count, 32, 32, 3), dtype=np.uint8), labels

    def shortened(self, model):
        """In a rehearsal, `model` trains for a few steps only."""
        return model.set_params(steps=self.size(600, 10)) if self.scale < 1 and hasattr(model, "steps") else model

    def trained(self, method, bits):
        """`method` with its defaults, fitted once on the training part of 60,000 rows."""
        if (method, bits) not in self.models:
            model = self.shortened(METHODS[method](bits=bits))
            self.models[method, bits] = model.fit(*training_part(*self.features(self.size(60_000, 2000))))
        return self.models[method, bits]


def synthetic_features(count, n_classes, separation=0.55):
    """Overlapping classes in a 48-dimensional part of a 384-dimensional space, and their labels."""
    rng, labels = np.random.default_rng(0), np.arange(count) % n_classes
    latent = separation * rng.normal(size=(n_classes, 48))[labels] + rng.normal(size=(count, 48))
    return (latent @ rng.normal(size=(48, 384)) + rng.normal(size=(count, 384))).astype(np.float32), labels


def split_of(labels):
    return open_set_split(labels, novel=np.unique(labels)[1::3], seed=0)


def training_part(inputs, labels):
    split = split_of(labels)
    return inputs[split.train], split.training_labels(labels)


def novel_map(model, inputs, labels):
    split = split_of(labels)
    queries, database = split.query[:2000], split.unlabelled[:30_000]
    tables, codes = model.score_tables(inputs[queries]), model.encode(inputs[database])
    return evaluate_codes(tables, codes, labels[queries], labels[database]).map


def timed(function, *arguments, repeats=1, **keywords):
    """The median wall-clock seconds of `repeats` calls, and the last answer."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = function(*arguments, **keywords)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), answer


def seconds_per_step(model, inputs, labels, stage="main"):
    """Fit `model`, and time the last two thirds of one stage. Its reports come after the device has caught up."""
    reports = []

    def note(progress):
        if progress.stage == stage:
            reports.append((progress.step, time.perf_counter()))

    model.fit(inputs, labels, callback=note)
    steps, seconds = np.subtract(reports[-1], reports[len(reports) // 3])
    return seconds / steps


def agree(what, ours, theirs, tolerance):
    """Stop unless the two answers agree, and otherwise say how closely they do."""
    gap = np.abs(np.subtract(ours, theirs)).max()
    if not gap <= tolerance:
        raise AssertionError(f"The answers differ: {what} by {gap:.2g}, where {tolerance} is allowed.")
    return f"{what} within {gap:.0e}" if gap else f"{what} identical"


def versus(case, seconds, baseline, baseline_seconds, speed_up, check):
    """A row that compares with a baseline. `speed_up` is the target, or None if there is none."""
    row = {"case": case, "ms": 1e3 * seconds, "baseline": baseline, "baseline_ms": 1e3 * baseline_seconds}
    target = {"target": f"{speed_up:g}×", "met": baseline_seconds >= speed_up * seconds} if speed_up else {}
    return row | target | {"check": check}


def alone(case, seconds, tenfold_seconds=None, **more):
    """A row with no baseline: the time at the usual size and, if it has one, at ten times that."""
    return {"case": case, "ms": 1e3 * seconds, "tenfold_ms": tenfold_seconds and 1e3 * tenfold_seconds, **more}
