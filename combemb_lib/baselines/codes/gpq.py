"""GPQ: Jang and Cho, "Generalized Product Quantization Network for Semi-supervised Image Retrieval", CVPR 2020.

It follows the authors' released code: 3,000 steps of 1,000 images at a learning rate of 2e-4. Departures: search uses
the codewords that training uses, not the raw ones; the 30 decays are spread over however many steps there are; and
the constant norm penalty is dropped. The defaults are ours, chosen by hiding seen classes.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.backbones import Backbone
from combemb_lib.checks import check_number
from combemb_lib.combemb.losses import combinatorial_embedding, prototype_scores, soft_cross_entropy, unit
from combemb_lib.framework.base import CodeMethod
from combemb_lib.framework.neural import NeuralMethod
from combemb_lib.framework.settings import learnt
from combemb_lib.training import Batch, Batches, Terms

SUBCODE_BITS, SUBVECTOR_WIDTH = 4, 12


class Quantiser(nn.Module):
    """Cuts a feature into M unit subvectors. Each has S class prototypes, and 16 codewords that blend them."""

    def __init__(self, width: int, n_subvectors: int, n_classes: int, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness
        self.linear = nn.Linear(width, n_subvectors * SUBVECTOR_WIDTH)
        self.raw_prototypes = nn.Parameter(torch.empty(n_classes, n_subvectors * SUBVECTOR_WIDTH))
        self.raw_codewords = nn.Parameter(torch.empty(2**SUBCODE_BITS, n_subvectors * SUBVECTOR_WIDTH))
        for matrix in (self.linear.weight, self.raw_prototypes, self.raw_codewords):
            nn.init.xavier_uniform_(matrix)

    def forward(self, features: Tensor) -> Tensor:
        """(B, M, D)."""
        return unit(_cut(self.linear(features)))

    def prototypes(self) -> Tensor:
        """(S, M, D)."""
        return unit(_cut(self.raw_prototypes))

    def codewords(self) -> Tensor:
        """(M, 16, D)."""
        return self.blend(_cut(self.raw_codewords), self.prototypes().transpose(0, 1)).transpose(0, 1)

    def blend(self, subvectors: Tensor, options: Tensor) -> Tensor:
        """Replace (B, M, D) subvectors by unit blends of their (M, K, D) options, which favour the nearest."""
        return unit(_cut(combinatorial_embedding(prototype_scores(subvectors, options), options, self.sharpness)))


class GPQ(NeuralMethod, CodeMethod, name="gpq"):
    """Semi-supervised product quantisation. It assumes that every unlabelled image is of a seen class."""

    sharpness: float = 20.0  # alpha
    class_scale: float = 16.0  # beta squared
    classification_weight: float = 0.1
    entropy_weight: float = 0.1
    batch_size: int = 256
    weight_decay: float = 0.0

    n_prototypes_: int = learnt()

    takes_multi_label: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("bits", self.bits, SUBCODE_BITS, 4096)
        if self.bits % SUBCODE_BITS:
            raise ValueError(f"bits must be a multiple of {SUBCODE_BITS}, the size of a subcode, not {self.bits}.")

    def _size_heads(self, backbone: Backbone, inputs: Any, labels: np.ndarray) -> None:
        self.n_levels_, self.n_prototypes_ = 2**SUBCODE_BITS, len(self.classes_)

    def _heads(self, width: int) -> dict[str, nn.Module]:
        return {"quantiser": Quantiser(width, self.bits // SUBCODE_BITS, self.n_prototypes_, self.sharpness)}

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            network.parameters(), self.learning_rate, (0.5, 0.999), weight_decay=self.weight_decay, fused=True
        )

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._train_quantiser(self._batches(inputs, labels, n_views=1))

    def _train_quantiser(self, batches: Batches, name: str = "main", steps: int | None = None) -> None:
        self._train(self._losses, name, batches=batches, steps=steps, schedule=lambda done: 0.95 ** int(30 * done))

    def _losses(self, batch: Batch) -> Terms:
        quantiser, labels = self.network_["quantiser"], batch.labels
        if labels.ndim == 1:
            labels = (labels[:, None] == torch.arange(self.n_prototypes_, device=labels.device)).float()
        labelled, unlabelled = batch.views[0][: len(labels)], batch.views[0][len(labels) :]
        subvectors = self._subvectors(labelled)  # the two halves keep separate batch statistics
        quantised = quantiser.blend(subvectors, quantiser.codewords())
        terms = {
            "quantisation": soft_cross_entropy(subvectors.flatten(1) @ quantised.flatten(1).T, labels @ labels.T),
            "classification": self.classification_weight * soft_cross_entropy(self._logits(subvectors), labels),
        }
        if len(unlabelled):
            subvectors = self._subvectors(unlabelled)
            reversed_gradient = (
                2 * subvectors.detach() - subvectors
            )  # prototypes raise the entropy; the network lowers it
            chances = self._logits(reversed_gradient).softmax(1)
            terms["entropy"] = self.entropy_weight * (chances * (chances + 1e-5).log()).sum(1).mean()
        return terms

    def _subvectors(self, view: Tensor) -> Tensor:
        return self.network_["quantiser"](self._features(view))

    def _logits(self, subvectors: Tensor) -> Tensor:
        prototypes = self.network_["quantiser"].prototypes()
        return self.class_scale / subvectors.shape[1] * (subvectors.flatten(1) @ prototypes.flatten(1).T)

    def _embed(self, inputs: Any) -> np.ndarray:
        return self._predict(lambda view: unit(self._subvectors(view).flatten(1)), inputs)

    def _score_tables(self, inputs: Any) -> np.ndarray:
        codewords = self.network_["quantiser"].codewords
        return self._predict(lambda view: prototype_scores(self._subvectors(view), codewords()).contiguous(), inputs)


def _cut(rows: Tensor) -> Tensor:
    return rows.unflatten(1, (-1, SUBVECTOR_WIDTH))
