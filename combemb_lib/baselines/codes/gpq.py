"""GPQ: Jang and Cho, "Generalized Product Quantization Network for Semi-supervised Image Retrieval", CVPR 2020.

It follows the authors' released code, whose settings are 3,000 steps of 1,000 images at a rate of 2e-4. Departures:
search uses the codewords that training uses, not the raw ones; the rate's 30 decays are spread over however many
steps there are; and the constant norm penalty is dropped. The defaults are ours, chosen by hiding seen classes.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.checks import check_number
from combemb_lib.combemb.losses import combinatorial_embedding, prototype_scores, soft_cross_entropy, unit
from combemb_lib.framework.base import CodeMethod
from combemb_lib.framework.neural import NeuralMethod
from combemb_lib.training import Batch, Batches, Terms

BITS_PER_PIECE, PIECE_WIDTH = 4, 12


class Quantiser(nn.Module):
    """Cuts a feature into M unit pieces. Each has S class prototypes, and 16 codewords that blend them."""

    def __init__(self, width: int, n_pieces: int, n_classes: int, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness
        self.linear = nn.Linear(width, n_pieces * PIECE_WIDTH)
        self.raw_prototypes = nn.Parameter(torch.empty(n_classes, n_pieces * PIECE_WIDTH))
        self.raw_codewords = nn.Parameter(torch.empty(2**BITS_PER_PIECE, n_pieces * PIECE_WIDTH))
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

    def blend(self, pieces: Tensor, options: Tensor) -> Tensor:
        """Replace (B, M, D) pieces by unit blends of their (M, K, D) options, which favour the nearest."""
        return unit(_cut(combinatorial_embedding(prototype_scores(pieces, options), options, self.sharpness)))


class GPQ(NeuralMethod, CodeMethod, name="gpq"):
    """Semi-supervised product quantisation. It assumes that every unlabelled image is of a seen class."""

    sharpness: float = 20.0  # alpha
    class_scale: float = 16.0  # beta squared
    classification_weight: float = 0.1
    entropy_weight: float = 0.1
    batch_size: int = 256
    weight_decay: float = 0.0

    takes_multi_label: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("bits", self.bits, BITS_PER_PIECE, 4096)
        if self.bits % BITS_PER_PIECE:
            raise ValueError(f"bits must be a multiple of {BITS_PER_PIECE}, the size of a digit, not {self.bits}.")
        self.n_levels_, self.n_prototypes_ = 2**BITS_PER_PIECE, len(self.classes_)

    def _heads(self, width: int) -> dict[str, nn.Module]:
        return {"quantiser": Quantiser(width, self.bits // BITS_PER_PIECE, self.n_prototypes_, self.sharpness)}

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            network.parameters(), self.learning_rate, (0.5, 0.999), weight_decay=self.weight_decay, fused=True
        )

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._train_quantiser(self._batches(n_views=1))

    def _train_quantiser(self, batches: Batches, name: str = "main", steps: int | None = None) -> None:
        self._train(self._losses, name, batches=batches, steps=steps, schedule=lambda done: 0.95 ** int(30 * done))

    def _losses(self, batch: Batch) -> Terms:
        quantiser, labels = self.network_["quantiser"], batch.labels
        if labels.ndim == 1:
            labels = (labels[:, None] == torch.arange(self.n_prototypes_, device=labels.device)).float()
        labelled, unlabelled = batch.views[0][: len(labels)], batch.views[0][len(labels) :]
        pieces = self._pieces(labelled)  # the two halves keep separate batch statistics
        quantised = quantiser.blend(pieces, quantiser.codewords())
        terms = {
            "quantisation": soft_cross_entropy(pieces.flatten(1) @ quantised.flatten(1).T, labels @ labels.T),
            "classification": self.classification_weight * soft_cross_entropy(self._logits(pieces), labels),
        }
        if len(unlabelled):
            pieces = self._pieces(unlabelled)
            reversed_gradient = 2 * pieces.detach() - pieces  # prototypes raise the entropy; the network lowers it
            chances = self._logits(reversed_gradient).softmax(1)
            terms["entropy"] = self.entropy_weight * (chances * (chances + 1e-5).log()).sum(1).mean()
        return terms

    def _pieces(self, view: Tensor) -> Tensor:
        return self.network_["quantiser"](self._features(view))

    def _logits(self, pieces: Tensor) -> Tensor:
        prototypes = self.network_["quantiser"].prototypes()
        return self.class_scale / pieces.shape[1] * (pieces.flatten(1) @ prototypes.flatten(1).T)

    def _embed(self, inputs: Any) -> np.ndarray:
        return self._predict(lambda view: unit(self._pieces(view).flatten(1)), inputs)

    def _score_tables(self, inputs: Any) -> np.ndarray:
        codewords = self.network_["quantiser"].codewords
        return self._predict(lambda view: prototype_scores(self._pieces(view), codewords()).contiguous(), inputs)


def _cut(rows: Tensor) -> Tensor:
    return rows.unflatten(1, (-1, PIECE_WIDTH))
