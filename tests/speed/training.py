"""Training steps and whole fits."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import torch
from sklearn.base import clone

from combemb_lib import CombEmb, CombEmbPlus, load_dataset
from combemb_lib.datasets.inputs import encode_labels
from combemb_lib.experiments import Config
from combemb_lib.methods import METHODS, PQ, NeuralMethod
from combemb_lib.training import Batch
from combemb_lib.training.augment import as_float
from tests.reference import plain_training
from tests.speed.bench import (
    agree,
    alone,
    novel_map,
    seconds_per_step,
    synthetic_features,
    timed,
    training_part,
    versus,
)


def cpu_step(bench):
    """One CombEmb step: batch 512, two views, 24 bits."""
    digits = load_dataset("digits")
    for case, (inputs, labels) in {
        "frozen features": bench.features(6000),
        "small network, 8 × 8 digits": (digits.inputs, digits.labels),
        "small network, 32 × 32 colour": bench.images(6000),
    }.items():
        backbone, steps = "small" if inputs.ndim == 4 else "auto", bench.size(30, 6)
        model = CombEmb(backbone=backbone, steps=bench.size(60, 6), batch_size=512, device="cpu")
        inputs, labels = training_part(inputs, labels)
        seconds = seconds_per_step(model, inputs, labels)
        yield _against_plain_loop(f"CPU step, {case}", model, seconds, inputs, labels, steps, speed_up=2)


def gpu_step(bench):
    """The paper's CIFAR-10 recipe: the modified VGG, batch 512, two views, 200 epochs."""
    step_case, run_case = "GPU step, modified VGG", "GPU, the paper's 200-epoch CIFAR-10 run"
    if not torch.cuda.is_available():
        yield {"case": step_case, "target": "10×", "check": "not measured: no CUDA device"}
        yield {"case": run_case, "target": "75 s", "check": "not measured: no CUDA device"}
        return
    images, truth = bench.images(bench.size(60_000, 1000))
    inputs, labels = training_part(images, truth)
    model = Config(preset="paper-cifar10").build(load_dataset((images, truth)))
    model.set_params(epochs=bench.size(model.epochs, 4), pretrained=bool(bench.images_file))
    short = clone(model).set_params(epochs=max(model.epochs // 20, 2))
    paths = short, clone(short).set_params(accelerate=False, amp=False)
    run_seconds, seconds = timed(seconds_per_step, model, inputs, labels)
    yield _against_plain_loop(step_case, model, seconds, inputs, labels, bench.size(150, 3), speed_up=10)
    fast, plain = (novel_map(path.fit(inputs, labels), images, truth) for path in paths)
    check = agree(f"after {short.epochs} epochs, mAP of the plain path", fast, plain, 0.1)
    yield alone(run_case, run_seconds, target="75 s", met=run_seconds <= 75, check=check)


def _against_plain_loop(case, model, seconds, inputs, labels, steps, speed_up):
    """The baseline takes its best number of workers, and must give the same loss on the same batch."""
    labels = encode_labels(labels, len(labels))[1]
    counts = [count for count in (0, 1, 2, 4, 8) if count <= os.cpu_count() // 2]  # for each of its two loaders
    tried = {count: plain_training.seconds_per_step(model, inputs, labels, count, steps) for count in counts}
    workers = min(tried, key=tried.get)

    plain = plain_training.PlainCombEmb(model).eval()
    views = as_float(torch.from_numpy(model._read(inputs[:32])).to(plain.sets.device)).chunk(2)
    known = torch.from_numpy(labels[:8]).to(plain.sets.device)
    model.set_params(pair_threshold=model.pair_threshold_)  # the plain loop has a fixed one
    terms = model._losses(Batch(list(views), known, torch.arange(16), torch.zeros(())))
    ours = sum(term.item() for name, term in terms.items() if not name.startswith("watch_"))
    check = agree("loss", ours, plain.loss(*views, known).item(), 0.1 if plain.sets.is_cuda else 1e-3)
    return versus(case, seconds, f"a plain PyTorch loop, {2 * workers} workers", tried[workers], speed_up, check)


def fit(bench):
    """`CombEmbPlus.fit` on the CPU, neighbour graph included, each size in a process of its own."""
    results = []
    for count in (bench.size(60_000, 600), bench.size(600_000, 6000)):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results.append(process.submit(_fit, replace(bench, models={}), count).result())
    (rows, seconds, _, ours, control), (_, tenfold, gigabytes, tenfold_map, _) = results
    check = f"mAP {ours:.3f} (PQ {control:.3f}); tenfold: mAP {tenfold_map:.3f}, peak {gigabytes:.1f} GB"
    met = seconds <= 45 and tenfold <= 15 * seconds and gigabytes <= 4
    target = "45 s; tenfold within 15× and 4 GB"
    yield alone(f"CombEmbPlus.fit, {rows:,} features", seconds, tenfold, target=target, met=met, check=check)


def _fit(bench, count):
    import resource

    features, truth = bench.features(count)
    inputs, labels = training_part(features, truth)
    features, truth = features[:60_000].copy(), truth[:60_000]  # frees all but the rows that are scored
    seconds, model = timed(bench.shortened(CombEmbPlus(device="cpu")).fit, inputs, labels)
    if sys.platform == "linux":  # there, getrusage would count the parent's memory too
        with open("/proc/self/status") as status:
            peak = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    control = PQ().fit(inputs[:60_000])
    return len(inputs), seconds, peak / 1e9, novel_map(model, features, truth), novel_map(control, features, truth)


def many_classes(bench):
    """`CombEmbPlus.fit` on the CPU, on 100 and 1,000 synthetic classes whatever the other items' data."""
    for n_classes, target in (bench.size(100, 9), 12), (bench.size(1000, 30), 45):
        features, truth = synthetic_features(bench.size(60_000, 2000), n_classes, separation=0.8)
        inputs, labels = training_part(features, truth)
        seconds, model = timed(bench.shortened(CombEmbPlus(bits=48, device="cpu")).fit, inputs, labels)
        ours, control = (novel_map(each, features, truth) for each in (model, PQ(bits=48, piece_bits=8).fit(inputs)))
        case = f"CombEmbPlus.fit, {len(inputs):,} synthetic features of {n_classes:,} classes"
        check = f"mAP {ours:.3f} (PQ with byte pieces {control:.3f})"
        yield alone(case, seconds, target=f"{target} s", met=seconds <= target, check=check)


def encoding(bench):
    """`CombEmbPlus.encode` at 48 bits, which is nearly all of building an index from features."""
    model, sizes = bench.trained("combemb+", 48), (bench.size(30_000, 300), bench.size(300_000, 3000))
    times = (timed(model.encode, bench.features(count, seed=1)[0])[0] for count in sizes)
    yield alone(f"CombEmbPlus.encode, {sizes[0]:,} features", *times)


def method_steps(bench):
    """A step of each trained method's main stage, with its default batch, on 5,100 and 51,000 feature rows."""
    sizes = [training_part(*bench.features(bench.size(count, 700))) for count in (6000, 60_000)]
    for method in METHODS.values():
        if issubclass(method, NeuralMethod):
            model = method(steps=bench.size(45, 6), device="cpu")
            if hasattr(model, "n_classes"):
                model.set_params(n_classes=len(np.unique(bench.features(6000)[1])))
            yield alone(f"A step of {method.title}", *(seconds_per_step(model, *rows) for rows in sizes))
    simclr = [CombEmb(steps=1, simclr_epochs=-(-bench.size(30, 4) * 512 // len(y)), device="cpu") for _, y in sizes]
    times = (seconds_per_step(model, *rows, stage="simclr") for model, rows in zip(simclr, sizes, strict=True))
    yield alone("A step of SimCLR", *times)
