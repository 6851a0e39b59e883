"""All that a stage needs to go on exactly where it stopped: weights, optimiser, random state and history."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib import storage


class Checkpoints:
    """The files of one unfinished fit, whose names all start with `stem`. With None, nothing is kept."""

    def __init__(self, stem: Path | None) -> None:
        self.stem = stem

    def path(self, name: str) -> Path | None:
        return self.stem and self.stem.with_name(f"{self.stem.name}-{name}.safetensors")

    def first(self, seed: int) -> int:
        """The seed that the fit drew when it first started: `seed`, unless it is resuming."""
        if path := self.path("seed"):
            with suppress(FileNotFoundError, storage.DamagedFileError):
                return storage.load(path, "seed")
            self.delete()  # without their seed, weights cannot go on
            storage.save(path, "seed", seed)
        return seed

    def delete(self) -> None:
        if self.stem:
            for path in self.stem.parent.glob(f"{self.stem.name}-*"):
                path.unlink(missing_ok=True)


def to_arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def to_tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def save_checkpoint(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, history: list[Any]) -> None:
    device = next(network.parameters()).device
    generators = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        generators[device.type] = torch.get_device_module(device).get_rng_state(device)
    state = {
        "network": to_arrays(network.state_dict()),
        "optimiser": {index: to_arrays(moments) for index, moments in optimiser.state_dict()["state"].items()},
        "generators": to_arrays(generators),
        "history": history,
    }
    storage.save(path, "checkpoint", state)


def resume(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> list[Any]:
    """Restore a checkpoint and return its history. Without a usable one, change nothing and return no history."""
    try:
        state = storage.load(path, "checkpoint")
    except FileNotFoundError:
        return []
    except storage.DamagedFileError:
        warnings.warn(f"The checkpoint {path.name} is damaged, so this stage starts again.", stacklevel=2)
        return []
    network.load_state_dict(to_tensors(state["network"]))
    moments = {index: to_tensors(arrays) for index, arrays in state["optimiser"].items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    for parameter, moments_of_one in optimiser.state.items():  # fused optimisers need the parameter's memory layout
        for name, moment in moments_of_one.items():
            if moment.shape == parameter.shape:
                moments_of_one[name] = torch.empty_like(parameter).copy_(moment)
    generators, device = to_tensors(state["generators"]), next(network.parameters()).device
    torch.set_rng_state(generators["cpu"])
    if device.type != "cpu" and device.type in generators:
        torch.get_device_module(device).set_rng_state(generators[device.type], device)
    return state["history"]
