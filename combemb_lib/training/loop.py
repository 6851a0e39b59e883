"""The loop: take steps, and now and then report progress, check the loss and save a checkpoint."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from combemb_lib.training.batches import Batch, Batches
from combemb_lib.training.checkpoints import resume, save_checkpoint
from combemb_lib.training.step import WATCH, Terms, make_step

CHECKPOINT_SECONDS = 15.0
_GENERATOR_LOCK = threading.RLock()


@dataclass
class Progress:
    """What a callback receives. Each row of `history` holds stage, step, and the means since the row before."""

    stage: str
    step: int
    steps: int
    history: list[dict[str, Any]]


Callback = Callable[[Progress], None]


def exponential_decay(progress: float) -> float:
    """The rate's factor at a share of the stage: it ends at 5% of its start."""
    return 0.05**progress


@dataclass
class Stage:
    """One run of the loop. `losses` and `before_step` may change only buffers of `network`, and in place."""

    name: str
    network: nn.Module
    losses: Callable[[Batch], Terms]
    batches: Batches
    optimiser: torch.optim.Optimizer
    steps: int
    schedule: Callable[[float], float] = exponential_decay
    before_step: Callable[[int], None] | None = None  # runs on the host, and may wait for the device


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for the block and restore its state afterwards. Threads take turns, as they share that state."""
    devices = [] if device.type == "cpu" else [device]
    with _GENERATOR_LOCK, torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        (torch.manual_seed if devices else torch.default_generator.manual_seed)(seed)
        yield


def train(
    stage: Stage, callback: Callback | None = None, checkpoint: Path | None = None, accelerate: bool = True
) -> list[dict[str, Any]]:
    """Run a stage, from `checkpoint` if that file exists, and return its history."""
    history = resume(checkpoint, stage.network, stage.optimiser) if checkpoint else []
    reported = history[-1]["step"] if history else 0
    take_step = make_step(stage.losses, stage.batches, stage.optimiser, stage.steps - reported, accelerate)
    report_every, saved_at = min(max(stage.steps // 50, 1), 50), time.monotonic()

    def save() -> None:
        if checkpoint:
            save_checkpoint(checkpoint, stage.network, stage.optimiser, history)

    stage.network.train()
    for step in range(reported, stage.steps):
        if stage.before_step:
            stage.before_step(step)
        stage.batches.load(step, step / stage.steps)
        with torch.enable_grad():
            take_step(stage.schedule(step / stage.steps))
        done = step + 1
        if done % report_every and done < stage.steps:
            continue
        history.append({"stage": stage.name, "step": done, **_collect(take_step.sums, done - reported)})
        reported = done
        _require_finite(history[-1])
        if done == stage.steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            save()
            saved_at = time.monotonic()
        try:
            if callback:
                callback(Progress(stage.name, done, stage.steps, history))
        except BaseException:  # between steps the state is whole, so an interrupt here loses nothing
            save()
            raise
    stage.optimiser.zero_grad()
    stage.network.eval()
    return history


def _collect(sums: Terms, n_steps: int) -> dict[str, float]:
    """Read and reset the running sums: the loop's only wait for the device."""
    means = {name.removeprefix(WATCH): total.item() / n_steps for name, total in sums.items()}
    for total in sums.values():
        total.zero_()
    return means


def _require_finite(report: dict[str, Any]) -> None:
    if not math.isfinite(report["loss"]):
        terms = [name for name, value in report.items() if isinstance(value, float) and not math.isfinite(value)]
        raise FloatingPointError(
            f"Training stopped: the loss is not finite by step {report['step']} of stage '{report['stage']}' "
            f"({', '.join(terms)}). Lower learning_rate or the loss weights, or set amp=False."
        )
