"""Curved decision boundaries, for when labels are plentiful: a small network distils the clusters, then itself."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from combemb_lib.discovery.metric import Metric, learn_whitening
from combemb_lib.storage import Storable

WIDTH, BATCH_SIZE, LEARNING_RATE = 256, 512, 3e-3
STEPS = 200, 600  # eight passes over the rows, within these bounds
WARM_UP = 0.3  # the share of the steps in which the clusters are the targets
NOISE = 0.65  # on the student's input, as a share of each coordinate's spread
TEACHER_TEMPERATURE = 0.7
_CHUNK = 8192


@dataclass
class Network(Storable, stored_as="cluster network"):
    whitening: Metric
    layers: list[np.ndarray]  # the weights and the bias of the hidden layer, then those of the output

    def assign(self, rows: np.ndarray) -> np.ndarray:
        """(N, D) features -> (N,) clusters."""
        layers, inputs = list(map(torch.tensor, self.layers)), torch.from_numpy(self.whitening(rows))
        return torch.cat([_logits(chunk, layers).argmax(1) for chunk in inputs.split(_CHUNK)]).numpy()


@torch.enable_grad()
def distil(rows: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int) -> Network:
    """Fit to the labels y and to `groups`; later a row's sharpened prediction is the target of its noisy copy."""
    whitening, random = learn_whitening(rows, y, seed), torch.Generator().manual_seed(seed)
    inputs, clusters, is_labelled = map(torch.from_numpy, (whitening(rows), groups, y >= 0))
    width, count, weights = inputs.shape[1], int(groups.max()) + 1, guess_weights(y, groups)
    layers = [*_layer(width, WIDTH, random), *_layer(WIDTH, count, random)]
    optimiser = torch.optim.AdamW(layers, LEARNING_RATE, fused=True)
    noise = NOISE / width**0.5 * torch.randn(16 * BATCH_SIZE, width, generator=random)  # drawing it anew is slow
    steps = int(np.clip(8 * len(rows) // BATCH_SIZE, *STEPS))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, (step + 1) / 10) * (1 - step / steps)
        batch = torch.randint(len(rows), (BATCH_SIZE,), generator=random)
        labelled, others = batch[is_labelled[batch]], batch[~is_labelled[batch]]
        batch, progress = torch.cat([labelled, others]), torch.tensor(step / steps)
        with torch.no_grad():
            predictions = _logits(inputs[others], layers)
        logits = _logits(inputs[batch] + noise[torch.randint(len(noise), (BATCH_SIZE,), generator=random)], layers)
        optimiser.zero_grad()
        distillation_loss(logits, clusters[batch], predictions, weights, len(labelled), progress).backward()
        optimiser.step()
    return Network(whitening, [layer.detach().numpy() for layer in layers])


def guess_weights(y: np.ndarray, groups: np.ndarray, least: float = 0.2) -> Tensor:
    """(C,) what an unlabelled row counts for in each cluster. Where labels abound, they should define the class.

    Where they are few it must count in full, or the new clusters would swallow the seen classes.
    """
    labelled, unlabelled = (np.bincount(groups[rows], minlength=groups.max() + 1) for rows in (y >= 0, y < 0))
    return torch.from_numpy(1 - 1.5 * labelled / np.maximum(unlabelled, 1)).float().clamp(min=least)


def distillation_loss(
    logits: Tensor, clusters: Tensor, predictions: Tensor | None, weights: Tensor, n_labelled: int, progress: Tensor
) -> Tensor:
    """The cross-entropy of a noisy batch's (B, C) logits against its (B,) clusters. Labelled rows come first.

    After the warm-up, the others' targets are `predictions`, their logits without the noise, sharpened.
    `weights` are the `guess_weights`.
    """
    columns = torch.arange(logits.shape[1], device=logits.device)
    known, guessed = (clusters[:, None] == columns).float().tensor_split([n_labelled])
    if predictions is not None:
        guessed = torch.where(progress < WARM_UP, guessed, (predictions / TEACHER_TEMPERATURE).softmax(1))
    targets = torch.cat([known, guessed * weights])
    return -(logits.log_softmax(1) * targets).sum() / len(logits)


def _layer(inputs: int, outputs: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    weights = torch.randn(outputs, inputs, generator=random) / (3 * inputs) ** 0.5
    return weights.requires_grad_(), torch.zeros(outputs, requires_grad=True)


def _logits(unit_rows: Tensor, layers: list[Tensor]) -> Tensor:
    hidden = F.linear(unit_rows * unit_rows.shape[1] ** 0.5, *layers[:2]).relu()
    return F.linear(hidden, *layers[2:])
