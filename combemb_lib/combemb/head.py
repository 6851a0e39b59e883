"""What CombEmb and its extensions share: pieces, prototypes, and the codes and embedding that follow from them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.checks import check_number
from combemb_lib.combemb.losses import combinatorial_embedding, prototype_scores, unit
from combemb_lib.combemb.metaclasses import code_shape
from combemb_lib.framework.base import CodeMethod
from combemb_lib.framework.neural import NeuralMethod


class CombinatorialHead(nn.Module):
    """One linear layer that gives M unit pieces, and K prototypes for each."""

    def __init__(self, width: int, n_sets: int, n_meta_classes: int, piece_width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, n_sets * piece_width)
        self.raw_prototypes = nn.Parameter(torch.randn(n_sets, n_meta_classes, piece_width))

    def forward(self, features: Tensor, sharpness: float) -> tuple[Tensor, Tensor, Tensor]:
        """The pieces z (B, M * D), the scores s (B, M, K) and the combinatorial embedding pi (B, M * D)."""
        prototypes = unit(self.raw_prototypes)
        pieces = unit(self.linear(features).unflatten(1, (len(prototypes), -1)))
        scores = prototype_scores(pieces, prototypes)
        return pieces.flatten(1), scores, combinatorial_embedding(scores, prototypes, sharpness)


class CombinatorialMethod(NeuralMethod, CodeMethod):
    """A network with a combinatorial head. Subclasses write `_losses`, on what `_forward` gives."""

    n_meta_classes: int = 4  # K
    piece_width: int = 12  # D
    sharpness: float = 20.0  # lambda
    prototype_rate: float = 10.0  # the prototypes' learning rate, as a multiple of the rest's

    def pieces(self, X: Any) -> np.ndarray:
        """z, (N, M, D): the unit pieces, before they meet the prototypes."""
        inputs = self._read(X)
        return self._predict(lambda view: self._forward(view)[0], inputs).reshape(len(inputs), self.n_sets_, -1)

    @property
    def prototypes_(self) -> np.ndarray:
        """t, (M, K, D), of unit length."""
        return unit(self.network_["head"].raw_prototypes).detach().cpu().numpy()

    def _forward(self, view: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A view's pieces z, scores s and combinatorial embedding pi."""
        return self.network_["head"](self._features(view), self.sharpness)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("piece_width", self.piece_width, 2)
        self.n_sets_, self.n_levels_ = self._code_shape()

    def _code_shape(self) -> tuple[int, int]:
        return code_shape(self.bits, self.n_meta_classes, len(self.classes_))

    def _heads(self, width: int) -> dict[str, nn.Module]:
        return {"head": CombinatorialHead(width, self.n_sets_, self.n_levels_, self.piece_width)}

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return self._grouped_adamw(network, backbone_rate=1.0)

    def _grouped_adamw(self, network: Any, backbone_rate: float) -> torch.optim.Optimizer:
        backbone, prototypes = list(network["backbone"].parameters()), [network["head"].raw_prototypes]
        grouped = {*backbone, *prototypes}
        rest = [parameter for parameter in network.parameters() if parameter not in grouped]
        groups = [(backbone, backbone_rate), (rest, 1.0), (prototypes, self.prototype_rate)]
        return self._adamw([{"params": members, "lr": rate * self.learning_rate} for members, rate in groups])

    def _embed(self, inputs: Any) -> np.ndarray:
        return self._predict(lambda view: unit(self._forward(view)[2]), inputs)

    def _score_tables(self, inputs: Any) -> np.ndarray:
        return self._predict(lambda view: self._forward(view)[1].contiguous(), inputs)
