"""A CUDA graph repeats one recorded step. Most of what that demands of a method can be checked on a CPU."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from combemb_lib import CombEmb
from combemb_lib.framework import neural
from combemb_lib.methods import METHODS
from combemb_lib.training import Trainer
from combemb_lib.training.step import Step

pytestmark = pytest.mark.filterwarnings("ignore:DualRank's local branch")

IMAGES = np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
FEATURES = IMAGES.reshape(60, -1).astype(np.float32)
LABELS = np.where(np.arange(60) < 30, np.arange(60) % 5, -1)
TRAINED = [name for name, method in METHODS.items() if issubclass(method, neural.NeuralMethod)]
SETTINGS = {
    "combemb": {"augment": "colour"},
    "combemb+": {"rounds": 1},
    "ncl": {"hard_negatives": True, "queue_size": 50},
    "orca": {"simclr_epochs": 1},
}
# These read a value from the device, have a shape that depends on values, or send a new tensor from the host.
HOST_OPERATIONS = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "lift_fresh"}


class Recording(TorchDispatchMode):
    """Each operation with its arguments. A tensor from before the recording stands as its address, as in a graph."""

    def __init__(self):
        super().__init__()
        self.operations, self.made = [], {}

    def describe(self, tensor):
        address = tensor.untyped_storage().data_ptr()
        return str(tensor.dtype), *tensor.shape, "made" if address in self.made else address

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, given = operation.overloadpacket.__name__, tree_leaves((args, kwargs))
        tensors = [each for each in given if isinstance(each, torch.Tensor)]
        masked = name.startswith("index") and any(each.dtype == torch.bool for each in tensors)
        assert name not in HOST_OPERATIONS and not masked, f"{name} needs the host"
        result = operation(*args, **kwargs or {})
        if operation.namespace == "aten":
            self.operations.append((name, tree_map_only(torch.Tensor, self.describe, given)))
        old = {each.untyped_storage().data_ptr() for each in tensors}
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor) and each.untyped_storage().data_ptr() not in old:
                self.made[each.untyped_storage().data_ptr()] = each  # held, so that no address is used twice
        return result


def check_stage(stage):
    step, recordings = Step(stage.losses, stage.batches, stage.optimiser), [Recording(), Recording()]
    stage.network.train()
    step(1.0)
    for number, recording in enumerate(recordings):
        if stage.before_step:
            stage.before_step(number * 20)
        stage.batches.load(number, number * 0.9)
        with recording:
            step(1.0)
    assert recordings[0].operations == recordings[1].operations, "the step changes"
    with torch.device("meta"):  # a tensor made without naming its device lands here, apart from the rest
        assert step.forward()["loss"].device.type == "cpu", "a tensor is on the wrong device"
    torch.compiler.reset()
    assert torch.compile(step.forward, fullgraph=True, backend="eager")()["loss"].isfinite()


@pytest.fixture
def stages(monkeypatch):
    """In place of training each stage, check it and list its name."""
    names = []

    def train(trainer, stage, *_):
        check_stage(stage)
        names.append(stage.name)
        trainer.history.append({})

    monkeypatch.setattr(Trainer, "train", train)
    return names


@pytest.mark.parametrize("name", TRAINED)
def test_every_stage_compiles_whole_and_repeats_itself_without_the_host(stages, name):
    METHODS[name](steps=40, batch_size=16, **SETTINGS.get(name, {})).fit(IMAGES, LABELS)
    assert stages


@pytest.mark.parametrize("name", ["combemb", "combemb+"])
def test_so_do_steps_on_features(stages, name):
    model = METHODS[name](batch_size=16)
    key = model.run_key(FEATURES, LABELS)
    model.fit(FEATURES, LABELS)
    assert stages[-1] == "main" and model.run_key(FEATURES, LABELS) == key  # compiling leaves names in modules


@pytest.mark.parametrize(
    ("weight", "fault"),
    [
        (lambda batch, state: batch.progress.item(), "needs the host"),
        (lambda batch, state: batch.labels[batch.labels > 1].sum(), "needs the host"),
        (lambda batch, state: state.append(1) or len(state), "the step changes"),
        (lambda batch, state: state.append(state[-1] + 1) or state[-1], "the step changes"),
        (lambda batch, state: torch.ones(2).sum(), "device"),
    ],
    ids=["a value read", "a mask", "a counter in Python", "a tensor replaced", "no device named"],
)
def test_steps_that_a_graph_would_get_wrong_are_caught(stages, monkeypatch, weight, fault):
    losses, state = CombEmb._losses, [torch.zeros(())]
    monkeypatch.setattr(CombEmb, "_losses", lambda self, b: {"meta": weight(b, state) * losses(self, b)["meta"]})
    with pytest.raises((AssertionError, RuntimeError), match=fault):
        CombEmb(meta_classes="random", batch_size=16).fit(FEATURES, LABELS)
