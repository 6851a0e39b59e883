"""Batches of fixed shape: the host chooses rows, the device gathers and augments them."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from combemb_lib.datasets.inputs import Inputs, is_labelled
from combemb_lib.training.augment import Augment, as_float

_RESIDENT_BYTES = 2**31  # what may be held on a device whose free memory is unknown


@dataclass
class Batch:
    """B rows, the labelled ones first. Nothing here tells an unlabelled row's class."""

    views: list[Tensor]  # each (B, D) or (B, C, H, W), float
    labels: Tensor  # (n_labelled,) in 0..S-1, or (n_labelled, S) if multi-label
    rows: Tensor  # (B,) positions in the training set
    progress: Tensor  # scalar: the share of the stage's steps that are done

    @property
    def n_labelled(self) -> int:
        return len(self.labels)


class ViewedFeatures(np.ndarray):
    """(N, D) features of images. Their `views`, (N, V, D), follow any choice of rows, and batches draw from those."""

    views: np.ndarray | None = None

    @classmethod
    def of(cls, views: list[np.ndarray]) -> "ViewedFeatures":
        """From V arrays, the first of which holds the features of the images as they are."""
        features = views[0].view(cls)
        features.views = np.stack(views, axis=1)
        return features

    def __getitem__(self, rows: Any) -> Any:
        chosen = super().__getitem__(rows)
        if self.views is not None and not isinstance(rows, tuple) and chosen.ndim == 2:
            chosen.views = self.views[rows]
        return chosen


class _Shuffler:
    """An endless run of shuffled passes over `rows`. Any stretch of it follows from the seed alone."""

    def __init__(self, rows: np.ndarray, seed: list[int]) -> None:
        self.rows, self.seed = rows, seed
        self.epoch, self.order = -1, rows

    def take(self, step: int, count: int) -> np.ndarray:
        parts, position, end = [self.rows[:0]], step * count, (step + 1) * count
        while position < end:
            epoch, offset = divmod(position, len(self.rows))
            if epoch != self.epoch:
                self.epoch, self.order = epoch, np.random.default_rng([*self.seed, epoch]).permutation(self.rows)
            parts.append(self.order[offset : offset + end - position])
            position += len(parts[-1])
        return np.concatenate(parts)


class Batches:
    """Draws `size` rows a step, `labelled_share` of them labelled (None: their share of the data).

    Inputs stay on the device if they fit, and are streamed if not.
    """

    def __init__(
        self,
        inputs: Inputs,
        labels: np.ndarray,
        augment: Augment,
        *,
        size: int,
        labelled_share: float | None = 0.5,
        n_views: int = 2,
        device: torch.device,
        seed: int = 0,
    ) -> None:
        known = is_labelled(labels)
        pools = np.flatnonzero(known), np.flatnonzero(~known)
        share = known.mean() if labelled_share is None else labelled_share
        size = max(2, min(size, len(labels)))
        self.n_labelled = size if known.all() else 0 if not known.any() else math.ceil(size * share)
        if 0 < share < 1 and not known.all():
            self.n_labelled = min(self.n_labelled, size - 1)
        self._counts = self.n_labelled, size - self.n_labelled
        self._shufflers = [_Shuffler(pool, [seed, which]) for which, pool in enumerate(pools)]
        self.steps_per_epoch = max(1, len(pools[0]) // self.n_labelled if self.n_labelled else len(pools[1]) // size)
        if isinstance(inputs, ViewedFeatures) and inputs.views is not None:
            inputs = inputs.views
        self.inputs, self.augment, self.n_views, self.device = inputs, augment, n_views, device

        # `load` refills these buffers in place, so that a recorded CUDA graph keeps reading the right memory.
        self._labels = torch.from_numpy(labels).to(device)
        self._rows = torch.zeros(size, dtype=torch.long, device=device)
        self._progress = torch.zeros((), device=device)
        self.resident = fits_on_device(inputs, device)
        self._data = to_tensor(inputs if self.resident else inputs[np.zeros(size, int)]).to(device)

    def load(self, step: int, progress: float) -> None:
        """The host's part of a step: choose its rows and send them, without waiting for the device."""
        rows = np.concatenate([s.take(step, n) for s, n in zip(self._shufflers, self._counts, strict=True)])
        self._send(rows, self._rows)
        self._progress.fill_(progress)
        if not self.resident:
            self._send(self.inputs[rows], self._data)

    def make(self) -> Batch:
        """The device's part: gather and augment what `load` chose."""
        chosen = as_float(self._data.index_select(0, self._rows) if self.resident else self._data)
        versions = _draw_views(chosen, self.n_views) if chosen.ndim == 3 else [chosen] * self.n_views
        views = [self.augment(version) for version in versions]
        return Batch(views, self._labels[self._rows[: self.n_labelled]], self._rows, self._progress)

    def _send(self, values: Inputs, buffer: Tensor) -> None:
        on_cuda = self.device.type == "cuda"
        buffer.copy_(to_tensor(values).pin_memory() if on_cuda else to_tensor(values), non_blocking=on_cuda)


def _draw_views(stored: Tensor, count: int) -> list[Tensor]:
    """`count` different ones of each row's (B, V, D) views."""
    rows = torch.arange(len(stored), device=stored.device)
    first = torch.randint_like(rows, stored.shape[1])
    return [stored[rows, (first + later) % stored.shape[1]] for later in range(count)]


def to_tensor(inputs: Inputs) -> Tensor:
    """Share the memory of `inputs`, which may be read-only: training never writes to it."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(np.ascontiguousarray(inputs))


def fits_on_device(inputs: Inputs, device: torch.device) -> bool:
    if device.type == "cpu" and isinstance(inputs, np.ndarray):
        return True
    room = torch.cuda.mem_get_info(device)[0] // 3 if device.type == "cuda" else _RESIDENT_BYTES
    return math.prod(inputs.shape) * np.dtype(inputs.dtype).itemsize <= room
