"""The loop: take steps, and now and then report progress, check the loss and save a checkpoint."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from combemb_lib.training.batches import Batch, Batches
from combemb_lib.training.checkpoints import resume, save_checkpoint
from combemb_lib.training.step import WATCH, Terms, make_step

CHECKPOINT_SECONDS = 1.0  # or longer, so that saving takes at most a fiftieth of the time


@dataclass
class Progress:
    """What a callback receives. Each row of `history` holds stage, step, and the means since the row before."""

    stage: str
    step: int
    steps: int
    history: list[dict[str, Any]]
    device: str = "cpu"


Callback = Callable[[Progress], None]


def exponential_decay(progress: float) -> float:
    """The learning rate's factor at a share of the stage: it ends at 5% of its start."""
    return 0.05**progress


def cosine_decay(progress: float) -> float:
    """The learning rate's factor: half a cosine wave, down to a thousandth."""
    return 1e-3 + (1 - 1e-3) * (1 + math.cos(math.pi * progress)) / 2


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
    size_setting: str = "batch_size"  # what to lower if memory runs out


@dataclass
class Trainer:
    """Runs the stages of one fit, and gathers their reports in `history`."""

    callback: Callback | None = None
    accelerate: bool = True
    history: list[dict[str, Any]] = field(default_factory=list)
    n_reports: int = 0  # the regular ones, as an interrupt adds one to `history`

    def train(self, stage: Stage, checkpoint: Path | None = None) -> None:
        """Run a stage, from `checkpoint` if that file exists."""
        try:
            self.history += self._run(stage, checkpoint)
        except RuntimeError as error:
            if not any(words in str(error) for words in ("out of memory", "allocate memory")):
                raise
            where = f"Stage '{stage.name}' ran out of memory on {stage.batches.device}"
            raise torch.OutOfMemoryError(f"{where}. Lower {stage.size_setting}, or use smaller images.") from error

    def _run(self, stage: Stage, checkpoint: Path | None) -> list[dict[str, Any]]:
        reports = resume(checkpoint, stage.network, stage.optimiser) if checkpoint else []
        reported = reports[-1]["step"] if reports else 0
        take_step = make_step(stage.losses, stage.batches, stage.optimiser, stage.steps - reported, self.accelerate)
        report_every = min(max(stage.steps // 50, 1), 50)
        save_at = time.monotonic() + CHECKPOINT_SECONDS

        def save() -> None:
            nonlocal save_at
            if checkpoint:
                started = time.monotonic()
                save_checkpoint(checkpoint, stage.network, stage.optimiser, reports)
                save_at = started + CHECKPOINT_SECONDS * max(1, 50 * (time.monotonic() - started))

        stage.network.train()
        with closing(take_step), _held_interrupt() as interrupted:
            for step in range(reported, stage.steps):
                if stage.before_step:
                    stage.before_step(step)
                stage.batches.load(step, step / stage.steps)
                with torch.enable_grad():
                    take_step(stage.schedule(step / stage.steps))
                done, stopping = step + 1, interrupted.is_set()
                if done % report_every and done < stage.steps and not stopping:
                    continue
                reports.append({"stage": stage.name, "step": done, **_collect(take_step.sums, done - reported)})
                reported = done
                _require_finite(reports[-1])
                if stopping or done == stage.steps or time.monotonic() > save_at:
                    save()
                if stopping:
                    break
                try:
                    if self.callback:
                        device = str(stage.batches.device)
                        self.callback(Progress(stage.name, done, stage.steps, self.history + reports, device))
                except BaseException:  # between steps the state is whole, so nothing is lost
                    save()
                    raise
        self.n_reports += math.ceil(stage.steps / report_every)
        self.accelerate &= not take_step.fell_back
        stage.network.eval()
        return reports


@contextmanager
def _held_interrupt() -> Iterator[threading.Event]:
    """Hold Ctrl-C or a kernel's interrupt until the block ends, so that it can stop between steps. A second gets by."""
    interrupted, handler = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield interrupted
        return

    def hold(*_: Any) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, hold)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, handler)
    if interrupted.is_set():
        handler(signal.SIGINT, None)
        raise KeyboardInterrupt  # even if the handler let it pass: the stage is unfinished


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
