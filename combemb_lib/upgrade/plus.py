"""CombEmbPlus of format 1, whose last layer gave subvectors, and whose code named each one's nearest prototype."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from combemb_lib.combemb.head import combinatorial_embedding, prototype_scores, unit
from combemb_lib.plus import CombEmbPlus
from combemb_lib.storage import Storable

_RETIRED = ("n_meta_classes", "piece_width", "prototype_rate", "sharpness", "similarity_scale", "n_sets_")
_RESCALED = ("learning_rate", "noise", "backbone_rate")  # their old values would train today's method badly


@dataclass
class PrototypeCoder(Storable, stored_as="prototype coder"):
    """Takes the place of a `Coder`, so that the model's stored codes keep their meaning."""

    raw_prototypes: np.ndarray  # (M, K, D)
    sharpness: float

    def embed(self, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return unit(combinatorial_embedding(self._scores(outputs), self._prototypes(), self.sharpness)).numpy()

    def encode(self, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self.score_tables(rows, outputs).argmax(2).astype(np.uint8)

    def score_tables(self, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self._scores(outputs).contiguous().numpy()

    def _scores(self, outputs: np.ndarray) -> Tensor:
        subvectors = unit(torch.from_numpy(outputs).unflatten(1, (len(self.raw_prototypes), -1)))
        return prototype_scores(subvectors, self._prototypes())

    def _prototypes(self) -> Tensor:
        return unit(torch.tensor(self.raw_prototypes))


def upgrade_plus(state: dict[str, Any]) -> dict[str, Any]:
    weights = {name.replace("head.linear.", "head."): values for name, values in state["network_"].items()}
    learnt = {
        "coder_": PrototypeCoder(weights.pop("head.raw_prototypes"), state["sharpness"]),
        "cluster_counts_": [len(weights["head.bias"])],
        "network_": weights,
        "metric_": None,
    }
    settings = {name: getattr(CombEmbPlus, name) for name in (*_RESCALED, "class_weight")}
    return {name: value for name, value in state.items() if name not in _RETIRED} | settings | learnt
