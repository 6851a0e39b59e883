"""The first steps of the library's CombEmb, recorded so that a student's loop can repeat them."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from combemb_lib.methods import CombEmb
from combemb_lib.training import Batch, Terms

LESSON_SETTINGS: dict[str, Any] = {  # the values that the lessons write out
    "sharpness": 20.0,
    "temperature": 0.15,
    "pair_threshold": 0.95,
    "similarity_scale": 4.0,
    "similarity_weight": 2.0,
    "consistency_weight": 12.5,
    "learning_rate": 2e-3,
    "prototype_rate": 10.0,
}


@dataclass
class Recording:
    """`networks[n]` is the library's network after n steps, and `batches[n]` the batch of its next one."""

    networks: list[nn.ModuleDict]
    batches: list[Batch]
    sets: Tensor

    def untrained(self) -> nn.ModuleDict:
        """A copy of the network that the library started from."""
        return copy.deepcopy(self.networks[0]).train()

    def gap(self, network: nn.Module, steps: int, part: str = "") -> float:
        """How far `network`, or `part` of it, is from the library's after `steps`, over how far that one moved."""
        yours, start, end = (
            parameters_to_vector(weights for name, weights in each.named_parameters() if part in name).detach()
            for each in (network, self.networks[0], self.networks[steps])
        )
        return float((yours - end).abs().sum() / (start - end).abs().sum())


def record_library(labelled: Tensor, y: Tensor, unlabelled: Tensor, steps: int, **settings: int) -> Recording:
    """Fit CombEmb on these features for a few `steps`, with `LESSON_SETTINGS` and `settings`."""
    networks, batches = [], []

    class Recorded(CombEmb):
        def _losses(self, batch: Batch) -> Terms:
            networks.append(copy.deepcopy(self.network_))
            batches.append(copy.deepcopy(batch))
            return super()._losses(batch)

    given: dict[str, Any] = {"steps": steps, "meta_classes": "random", "device": "cpu", **settings}
    model = Recorded(**LESSON_SETTINGS | given)
    model.fit(torch.cat([labelled, unlabelled]).numpy(), np.r_[y.numpy(), np.full(len(unlabelled), -1)])
    return Recording([*networks, model.network_], batches, torch.from_numpy(model.meta_class_sets_))
