"""One optimiser step, run eagerly or, on CUDA, compiled and replayed as a graph."""

from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import Tensor

from combemb_lib.training.batches import Batch, Batches

Terms = dict[str, Tensor]
WATCH = "watch_"  # a term whose name starts so is logged, but is no part of the loss

_WARM_UP_STEPS = 3
_STEPS_TO_REPAY_GRAPH = 100
_STEPS_TO_REPAY_COMPILING = 5000


class Step:
    """Calling it trains on the batch last loaded and adds the terms to `sums`. It never waits for the device."""

    def __init__(self, losses: Callable[[Batch], Terms], batches: Batches, optimiser: torch.optim.Optimizer) -> None:
        self.losses, self.batches, self.optimiser = losses, batches, optimiser
        self.rates = [group["lr"] for group in optimiser.param_groups]
        self.sums: Terms = {}

    def forward(self) -> Terms:
        terms = self.losses(self.batches.make())
        return {"loss": torch.stack([t for name, t in terms.items() if not name.startswith(WATCH)]).sum(), **terms}

    def update(self, forward: Callable[[], Terms]) -> None:
        self.optimiser.zero_grad()
        terms = forward()
        terms["loss"].backward()
        self.optimiser.step()
        for name, term in terms.items():
            if name not in self.sums:
                self.sums[name] = torch.zeros((), device=term.device)
            self.sums[name].add_(term.detach())

    def __call__(self, rate_factor: float) -> None:
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * rate_factor
        self.update(self.forward)


class GraphStep(Step):
    """Takes a few ordinary steps, records the next as a CUDA graph, and replays that from then on."""

    def __init__(
        self, losses: Callable[[Batch], Terms], batches: Batches, optimiser: torch.optim.Optimizer, compiled: bool
    ) -> None:
        super().__init__(losses, batches, optimiser)
        if compiled:
            torch.compiler.reset()  # or each model of a sweep would count towards the limit on recompiling
        self._forward = torch.compile(self.forward, dynamic=False) if compiled else self.forward
        self._graph, self._stream, self._calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(batches.device), 0
        for group in optimiser.param_groups:  # a graph would freeze a float rate, but reads a tensor afresh
            group["lr"] = torch.tensor(group["lr"], device=batches.device)
            group["capturable"] = True

    def __call__(self, rate_factor: float) -> None:
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"].fill_(rate * rate_factor)
        self._calls += 1
        with torch.cuda.device(self.batches.device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            if self._calls <= _WARM_UP_STEPS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    self.update(self._forward)
                torch.cuda.current_stream().wait_stream(self._stream)
                return
            if self._calls == _WARM_UP_STEPS + 1:
                self.optimiser.zero_grad()
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self.update(self._forward)
            self._graph.replay()


def make_step(
    losses: Callable[[Batch], Terms], batches: Batches, optimiser: torch.optim.Optimizer, steps: int, accelerate: bool
) -> Step:
    """The fastest kind of step whose set-up a run of `steps` steps repays."""
    if not accelerate or batches.device.type != "cuda" or steps < _STEPS_TO_REPAY_GRAPH:
        return Step(losses, batches, optimiser)
    can_compile = find_spec("triton") is not None and torch.cuda.get_device_capability(batches.device) >= (7, 0)
    return GraphStep(losses, batches, optimiser, compiled=can_compile and steps >= _STEPS_TO_REPAY_COMPILING)
