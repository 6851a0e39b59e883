"""The graph step on a CPU, with stand-ins for CUDA's objects."""

import gc
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from combemb_lib import CombEmb, devices
from combemb_lib.training import loop
from combemb_lib.training.step import GraphStep

X, Y = np.random.default_rng(0).normal(size=(40, 6)), np.where(np.arange(40) < 20, np.arange(40) % 5, -1)


def fit():
    return CombEmb(steps=48, batch_size=16, pair_threshold=1.0, learning_rate=1e-4).fit(X, Y)  # rounding must not grow


@pytest.fixture
def cuda(monkeypatch):
    state = SimpleNamespace(stream="default", sync=0, graphs=[], replays=0, generator=Mock(), flags=set())

    class Graph:
        def __init__(self):
            state.graphs.append(weakref.ref(self))

        def replay(self):
            state.replays += 1

    @contextmanager
    def stream(chosen):
        before, state.stream = state.stream, chosen
        state.flags.add((torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32))
        try:
            yield
        finally:
            state.stream = before

    stand_ins = {
        "CUDAGraph": Graph,
        "Stream": Mock(),
        "current_stream": Mock(),
        "current_device": lambda: 0,
        "default_generators": [state.generator],
        "device": lambda _: nullcontext(),
        "graph": lambda *_, **__: nullcontext(),
        "stream": stream,
        "get_sync_debug_mode": lambda: state.sync,
        "set_sync_debug_mode": lambda mode: setattr(state, "sync", mode),
    }

    def make_step(losses, batches, optimiser, steps, accelerate):
        if not accelerate:
            return plain(losses, batches, optimiser, steps, accelerate)
        step = GraphStep(losses, batches, optimiser, compiled=True)
        for group in optimiser.param_groups:
            group["capturable"] = False  # a CPU refuses it
        return step

    state.plain, plain = fit(), loop.make_step
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(loop, "make_step", make_step)
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    return state


def fail(*_, **__):
    raise RuntimeError("no can do")


@pytest.mark.parametrize("fault", ["compiling", "waiting", "recording"])
def test_a_failure_warns_once_and_the_plain_step_trains_on(cuda, monkeypatch, fault):
    def record(*_, **__):
        cuda.stream = "left by the recording"
        fail()

    forward = GraphStep.forward
    if fault == "compiling":
        monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    elif fault == "waiting":
        monkeypatch.setattr(GraphStep, "forward", lambda step: fail() if cuda.sync == "error" else forward(step))
    else:
        monkeypatch.setattr(torch.cuda, "graph", record)
    with pytest.warns(UserWarning, match="plain, slower step.*no can do") as warned:
        model = fit()
    assert (len(warned), cuda.stream, cuda.sync, cuda.replays) == (1, "default", 0, 0)
    assert cuda.generator.graphsafe_set_state.called == (fault == "recording")
    np.testing.assert_allclose(model.transform(X), cuda.plain.transform(X), atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_fault_in_the_loss_is_raised_as_it_is(cuda, monkeypatch):
    monkeypatch.setattr(CombEmb, "_terms", fail)
    with pytest.raises(RuntimeError, match="no can do"):
        fit()


def test_graphs_are_released_at_once_and_cudnns_flags_are_kept(cuda, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    gc.disable()
    try:
        fit()
        assert [graph() for graph in cuda.graphs] == [None, None] and cuda.replays > 40
    finally:
        gc.enable()
    assert cuda.flags == {(True, False)} and not torch.backends.cudnn.benchmark


def test_bfloat16_is_for_training_alone(monkeypatch):
    plain = fit()
    monkeypatch.setattr("combemb_lib.framework.neural.has_bfloat16", lambda _: True)
    assert fit().history_ != plain.history_
    emulated = plain.transform(X)
    monkeypatch.undo()
    np.testing.assert_array_equal(emulated, plain.transform(X))


@pytest.mark.parametrize("cause", ["no kernel image", "without CUDA"])
def test_an_unusable_gpu_is_named_and_passed_over(monkeypatch, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cause == "no kernel image")
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError(cause)))
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    with pytest.warns(UserWarning, match=f"{cause}.*pytorch.org"):
        assert devices._best_device.__wrapped__().type != "cuda"
