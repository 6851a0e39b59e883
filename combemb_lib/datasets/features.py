"""Features of a frozen backbone, cached item by item under the item's content, so that nothing is embedded twice."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from xxhash import xxh32_intdigest

from combemb_lib.backbones import build_backbone
from combemb_lib.datasets.cache import ItemCache
from combemb_lib.datasets.decoding import DECODER_VERSION
from combemb_lib.datasets.images import ImageFiles, progress
from combemb_lib.datasets.inputs import Inputs, check_inputs, content_keys
from combemb_lib.devices import resolve_device, seeded
from combemb_lib.identity import identity_of
from combemb_lib.storage import fingerprint

VERSION = 1  # raise it when a named backbone's preprocessing changes
SECONDS_BETWEEN_SAVES = 1


class View(NamedTuple):
    """The `number`-th random version of each image under `augment`. An image's content seeds its own draw."""

    augment: Callable[[Tensor], Tensor]
    number: int

    def __call__(self, images: Tensor, keys: list[str]) -> Tensor:
        views = []
        for image, key in zip(images, keys, strict=True):
            with seeded(xxh32_intdigest(key.encode(), self.number)):
                views.append(self.augment(image[None]))
        return torch.cat(views)


def frozen_features(
    X: Inputs,
    backbone: str | nn.Module,
    device: str | torch.device = "auto",
    *,
    pretrained: bool = True,
    view: View | None = None,
) -> np.ndarray:
    """(N, D) float32 outputs of `backbone`, for the items or a `view` of them. Each is computed only once."""
    X, device = check_inputs(X), resolve_device(device)
    shape = tuple(X.shape[1:])
    # A timm name with a tag always means the same weights, so a full cache needs no network at all.
    is_pinned = pretrained and isinstance(backbone, str) and "." in backbone and ":" not in backbone
    network = None if is_pinned else _network(backbone, shape, pretrained)
    identity = str(backbone) if network is None else _behaviour(network, shape)
    if view is not None:
        identity = identity_of(identity, view)
    cache = _cache(identity, shape)

    keys = content_keys(X)
    features = cache.get(keys)
    if rows := list({key: row for row, key in enumerate(keys) if key not in features}.values()):
        network = (_network(backbone, shape, pretrained) if network is None else network).to(device)
        unsaved, saved_at = dict[str, bytes](), time.monotonic()
        with progress(None, "Embedding", total=len(rows)) as bar, torch.inference_mode():
            try:
                for batch_keys, batch in _batches(X, rows, keys, size=16 if device.type == "cpu" else 128):
                    items = _as_tensor(batch, device) if view is None else view(_as_tensor(batch), batch_keys)
                    outputs = network(items.to(device)).float().cpu().numpy()
                    new = {key: output.tobytes() for key, output in zip(batch_keys, outputs, strict=True)}
                    features |= new
                    unsaved |= new
                    bar.update(len(new))
                    if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                        cache.put(unsaved)
                        unsaved, saved_at = {}, time.monotonic()
            finally:
                cache.put(unsaved)
    return np.frombuffer(bytearray().join(features[key] for key in keys), np.float32).reshape(len(keys), -1)


def remember_features(X: Inputs, backbone: str, features: np.ndarray) -> None:
    """Cache `features` (N, D) that were computed elsewhere as those of X, under a timm name with its tag."""
    rows = zip(content_keys(X), features.astype(np.float32), strict=True)
    _cache(backbone, tuple(X.shape[1:])).put({key: row.tobytes() for key, row in rows})


def _cache(identity: str, shape: tuple[int, ...]) -> ItemCache:
    return ItemCache(f"features-{fingerprint(VERSION, DECODER_VERSION, identity, shape)}")


def _batches(X: Inputs, rows: list[int], keys: list[str], size: int) -> Iterator[tuple[list[str], np.ndarray]]:
    """(keys, items) of `rows`. The next batch is read while the caller works on this one."""

    def read(batch: list[int]) -> tuple[list[str], np.ndarray]:
        items, expected = np.asarray(X[batch]), [keys[row] for row in batch]
        if isinstance(X, ImageFiles) and X[batch].keys != expected:
            raise OSError(f"A file near {X.paths[batch[0]]} changed while it was being embedded. Run this again.")
        return expected, items

    first, *rest = map(list, batched(rows, size))
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(read, first)
        for batch in rest:
            ready, pending = pending.result(), reader.submit(read, batch)
            yield ready
        yield pending.result()


def _as_tensor(batch: np.ndarray, device: str | torch.device = "cpu") -> Tensor:
    tensor = torch.from_numpy(batch).to(device)
    return tensor.permute(0, 3, 1, 2) / 255 if tensor.ndim == 4 else tensor


def _network(backbone: str | nn.Module, shape: tuple[int, ...], pretrained: bool) -> nn.Module:
    """Named networks are kept, so that a single query does not pay for loading one."""
    if isinstance(backbone, str):
        return _named_network(backbone, shape, pretrained)
    return build_backbone(backbone, shape).eval()


@lru_cache(maxsize=2)
def _named_network(name: str, shape: tuple[int, ...], pretrained: bool) -> nn.Module:
    with seeded(0):  # a network without pretrained weights must be the same every time
        return build_backbone(name, shape, pretrained).eval()


def _behaviour(network: nn.Module, shape: tuple[int, ...]) -> str:
    """A hash of the weights and of the answer to a fixed input, which also notices an edited `forward`."""
    probe = np.random.default_rng(0).integers(256, size=(1, *shape)).astype(np.uint8 if len(shape) == 3 else np.float32)
    with torch.no_grad():
        answer = network.cpu()(_as_tensor(probe))
    return fingerprint([tensor.float().numpy() for tensor in (answer, *network.state_dict().values())])
