"""One optimiser step, run eagerly or, on CUDA, compiled and replayed as a graph."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

    fell_back = False  # whether a faster kind of step has failed, and this one is plain after all

    def __init__(self, losses: Callable[[Batch], Terms], batches: Batches, optimiser: torch.optim.Optimizer) -> None:
        self.losses, self.batches, self.optimiser = losses, batches, optimiser
        self.learning_rates = [group["lr"] for group in optimiser.param_groups]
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

    def __call__(self, decay: float) -> None:
        for group, learning_rate in zip(self.optimiser.param_groups, self.learning_rates, strict=True):
            group["lr"] = learning_rate * decay
        self.update(self.forward)

    def close(self) -> None:
        """Free what the step holds on the device."""
        self.optimiser.zero_grad()


class GraphStep(Step):
    """Takes a few ordinary steps, records the next as a CUDA graph, and replays that from then on.

    If compiling or recording fails, it warns and goes on as a plain `Step`.
    """

    def __init__(
        self, losses: Callable[[Batch], Terms], batches: Batches, optimiser: torch.optim.Optimizer, compiled: bool
    ) -> None:
        super().__init__(losses, batches, optimiser)
        self._compiles, self._warm_ups = compiled, 0
        self._forward: Callable[[], Terms] | None = None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stream = torch.cuda.Stream(batches.device)
        for group in optimiser.param_groups:  # a graph would freeze a float learning rate, but reads a tensor afresh
            group["lr"] = torch.tensor(group["lr"], device=batches.device)
            group["capturable"] = True

    def __call__(self, decay: float) -> None:
        if self.fell_back:
            return super().__call__(decay)
        for group, learning_rate in zip(self.optimiser.param_groups, self.learning_rates, strict=True):
            group["lr"].fill_(learning_rate * decay)
        with torch.cuda.device(self.batches.device):
            if self._graph is None and (failure := self._prepare_graph()):
                self._fall_back(decay, failure)
            elif self._graph is not None:
                self._graph.replay()

    def close(self) -> None:
        """A graph left to the garbage collector could be freed during another's recording, which then fails."""
        super().close()
        self._graph = self._forward = None

    def _prepare_graph(self) -> str | None:
        """Take one warm-up step, or record the graph. Returns the reason if that fails."""
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream), _tuned_convolutions():  # restores the stream after a failure too
                if self._forward is None:
                    self._forward = _compile(self.forward) if self._compiles else self.forward
                if self._warm_ups < _WARM_UP_STEPS:
                    self._warm_up(self._forward)
                else:
                    self._record(self._forward)
        except Exception as error:
            return f"{type(error).__name__}: {error}".partition("\n")[0]
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)
        return None

    def _warm_up(self, forward: Callable[[], Terms]) -> None:
        """The last one forbids waiting for the device, which is far easier to recover from than a failed recording."""
        self._warm_ups += 1
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Synchronization debug mode")
            torch.cuda.set_sync_debug_mode("error" if self._warm_ups == _WARM_UP_STEPS else before)
            try:
                self.update(forward)
            finally:
                torch.cuda.set_sync_debug_mode(before)

    def _record(self, forward: Callable[[], Terms]) -> None:
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        graph, spare_state = torch.cuda.CUDAGraph(), generator.clone_state()
        self.optimiser.zero_grad()
        try:
            with torch.cuda.graph(graph, stream=self._stream):
                self.update(forward)
        except Exception:
            generator.graphsafe_set_state(spare_state)  # the other is left waiting for the recording to end
            raise
        self._graph = graph

    def _fall_back(self, decay: float, failure: str) -> None:
        self.close()
        self.fell_back = True
        for group in self.optimiser.param_groups:
            group["capturable"] = False
        super().__call__(decay)  # first, so that a fault in the loss itself is raised as what it is
        warnings.warn(
            f"Training goes on with the plain, slower step, as the fast one failed. {failure} "
            "(accelerate=False skips the attempt.)",
            stacklevel=2,
        )


def make_step(
    losses: Callable[[Batch], Terms], batches: Batches, optimiser: torch.optim.Optimizer, steps: int, accelerate: bool
) -> Step:
    """The fastest kind of step whose set-up a run of `steps` steps repays."""
    if not accelerate or batches.device.type != "cuda" or steps < _STEPS_TO_REPAY_GRAPH:
        return Step(losses, batches, optimiser)
    can_compile = find_spec("triton") is not None and torch.cuda.get_device_capability(batches.device) >= (8, 0)
    return GraphStep(losses, batches, optimiser, compiled=can_compile and steps >= _STEPS_TO_REPAY_COMPILING)


def _compile(forward: Callable[[], Terms]) -> Callable[[], Terms]:
    torch.compiler.reset()  # or each model of a sweep would count towards the limit on recompiling
    return torch.compile(forward, dynamic=False)


@contextmanager
def _tuned_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms, unless the user wants the same result every time. Her other flags stay."""
    cudnn, before = torch.backends.cudnn, torch.backends.cudnn.benchmark
    cudnn.benchmark = before or not (cudnn.deterministic or torch.are_deterministic_algorithms_enabled())
    try:
        yield
    finally:
        cudnn.benchmark = before
