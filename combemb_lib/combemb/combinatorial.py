"""A network with a combinatorial head, and the codes and embedding that follow from it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.backbones import Backbone
from combemb_lib.checks import check_number
from combemb_lib.combemb.head import CombinatorialHead, Encoding, unit
from combemb_lib.combemb.metaclasses import code_shape
from combemb_lib.framework.base import CodeMethod
from combemb_lib.framework.neural import NeuralMethod
from combemb_lib.framework.settings import learnt


class CombinatorialMethod(NeuralMethod, CodeMethod):
    """What CombEmb and its variants share. Subclasses write `_losses`, on what `_forward` gives.

    Parameters
    ----------
    n_meta_classes
        K, a power of two. Each subcode takes log2(K) of the `bits`.
    piece_width
        D, the width of a subvector.
    sharpness
        lambda: how nearly the embedding picks one prototype of each set.
    prototype_rate
        The prototypes' learning rate, as a multiple of `learning_rate`.
    """

    n_meta_classes: int = 4
    piece_width: int = 12
    sharpness: float = 20.0
    prototype_rate: float = 10.0

    n_sets_: int = learnt()

    def pieces(self, X: Any) -> np.ndarray:
        """z, (N, M, D): the unit subvectors, before they meet the prototypes."""
        inputs = self._read(X)
        return self._predict(lambda view: self._forward(view)[0], inputs).reshape(len(inputs), self.n_sets_, -1)

    @property
    def prototypes_(self) -> np.ndarray:
        """t, (M, K, D), of unit length."""
        return unit(self.network_["head"].raw_prototypes).detach().cpu().numpy()

    def _forward(self, view: Tensor) -> Encoding:
        """A view's subvectors z, scores s and combinatorial embedding pi."""
        return self.network_["head"](self._features(view), self.sharpness)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("piece_width", self.piece_width, 2)
        code_shape(self.bits, self.n_meta_classes)

    def _size_heads(self, backbone: Backbone, inputs: Any, labels: np.ndarray) -> None:
        self.n_sets_, self.n_levels_ = code_shape(self.bits, self.n_meta_classes, len(self.classes_))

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
