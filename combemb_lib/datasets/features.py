"""Features of a frozen backbone, cached item by item under the item's content, so that nothing is embedded twice."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from xxhash import xxh3_128_hexdigest

from combemb_lib.backbones import build_backbone
from combemb_lib.datasets.cache import ItemCache
from combemb_lib.datasets.images import DECODER_VERSION, ImageFiles, batched, progress
from combemb_lib.datasets.inputs import Inputs, check_inputs
from combemb_lib.devices import resolve_device
from combemb_lib.storage import fingerprint

VERSION = 1  # raise it when a named backbone's preprocessing changes
SECONDS_BETWEEN_SAVES = 1


def frozen_features(X: Inputs, backbone: str | nn.Module, device: str | torch.device = "auto") -> np.ndarray:
    """(N, D) float32 outputs of `backbone`. Only items that it has not met before are computed."""
    X, device = check_inputs(X), resolve_device(device)
    shape = tuple(X.shape[1:])
    # A timm name with a tag always means the same weights, so a full cache needs no network at all.
    is_pinned = isinstance(backbone, str) and "." in backbone and ":" not in backbone
    network = None if is_pinned else _network(backbone, shape)
    identity = backbone if network is None else _behaviour(network, shape)
    cache = ItemCache(f"features-{fingerprint(VERSION, DECODER_VERSION, identity, shape)}")

    keys = _content_keys(X)
    features = cache.get(keys)
    if rows := list({key: row for row, key in enumerate(keys) if key not in features}.values()):
        network = (_network(backbone, shape) if network is None else network).to(device)
        unsaved, saved_at = dict[str, bytes](), time.monotonic()
        with progress(None, "Embedding", total=len(rows)) as bar, torch.inference_mode():
            try:
                for batch_keys, batch in _batches(X, rows, keys, size=16 if device.type == "cpu" else 128):
                    outputs = network(_as_tensor(batch, device)).float().cpu().numpy()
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


def _content_keys(X: Inputs) -> list[str]:
    return X.keys if isinstance(X, ImageFiles) else [xxh3_128_hexdigest(item.tobytes()) for item in X]


def _batches(X: Inputs, rows: list[int], keys: list[str], size: int) -> Iterator[tuple[list[str], np.ndarray]]:
    """(keys, items) of `rows`. The next batch is read while the caller works on this one."""

    def read(batch: list[int]) -> tuple[list[str], np.ndarray]:
        items, expected = np.asarray(X[batch]), [keys[row] for row in batch]
        if isinstance(X, ImageFiles) and X[batch].keys != expected:
            raise OSError(f"A file near {X.paths[batch[0]]} changed while it was being embedded. Run this again.")
        return expected, items

    first, *rest = batched(rows, size)
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(read, first)
        for batch in rest:
            ready, pending = pending.result(), reader.submit(read, batch)
            yield ready
        yield pending.result()


def _as_tensor(batch: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(batch).to(device)
    return tensor.permute(0, 3, 1, 2) / 255 if tensor.ndim == 4 else tensor


def _network(backbone: str | nn.Module, shape: tuple[int, ...]) -> nn.Module:
    """Named networks are kept, so that a single query does not pay for loading one."""
    return _named_network(backbone, shape) if isinstance(backbone, str) else build_backbone(backbone, shape).eval()


@lru_cache(maxsize=2)
def _named_network(name: str, shape: tuple[int, ...]) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # a network without pretrained weights must be the same every time
        return build_backbone(name, shape).eval()


def _behaviour(network: nn.Module, shape: tuple[int, ...]) -> str:
    """A hash of the weights and of the answer to a fixed input, which also notices an edited `forward`."""
    probe = np.random.default_rng(0).integers(256, size=(1, *shape)).astype(np.uint8 if len(shape) == 3 else np.float32)
    with torch.no_grad():
        answer = network.cpu()(_as_tensor(probe, torch.device("cpu")))
    return fingerprint([tensor.float().numpy() for tensor in (answer, *network.state_dict().values())])
