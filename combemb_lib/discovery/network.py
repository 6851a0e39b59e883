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
WARM_UP = 0.2  # the share of the steps in which the clusters are the targets
NOISE = 0.65  # on the student's input, as a share of each coordinate's spread
TEACHER_TEMPERATURE = 0.5
GUESS_WEIGHT = 0.15  # of an unlabelled row taken for a seen class: the labels, not guesses, should define those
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
    width, count = inputs.shape[1], int(groups.max()) + 1
    layers = [*_layer(width, WIDTH, random), *_layer(WIDTH, count, random)]
    optimiser = torch.optim.AdamW(layers, LEARNING_RATE, fused=True)
    noise = NOISE / width**0.5 * torch.randn(16 * BATCH_SIZE, width, generator=random)  # drawing it anew is slow
    guess_weights = torch.where(torch.arange(count) <= y.max(), GUESS_WEIGHT, 1)
    steps = int(np.clip(8 * len(rows) // BATCH_SIZE, *STEPS))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, (step + 1) / 10) * (1 - step / steps)
        batch = torch.randint(len(rows), (BATCH_SIZE,), generator=random)
        clean, targets, guessed = inputs[batch], F.one_hot(clusters[batch], count).float(), ~is_labelled[batch]
        if step >= WARM_UP * steps:
            with torch.no_grad():
                targets[guessed] = (_logits(clean[guessed], layers) / TEACHER_TEMPERATURE).softmax(1)
        targets[guessed] *= guess_weights
        noisy = clean + noise[torch.randint(len(noise), (BATCH_SIZE,), generator=random)]
        optimiser.zero_grad()
        F.cross_entropy(_logits(noisy, layers), targets).backward()
        optimiser.step()
    return Network(whitening, [layer.detach().numpy() for layer in layers])


def _layer(inputs: int, outputs: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    weights = torch.randn(outputs, inputs, generator=random) / (3 * inputs) ** 0.5
    return weights.requires_grad_(), torch.zeros(outputs, requires_grad=True)


def _logits(unit_rows: Tensor, layers: list[Tensor]) -> Tensor:
    hidden = F.linear(unit_rows * unit_rows.shape[1] ** 0.5, *layers[:2]).relu()
    return F.linear(hidden, *layers[2:])
