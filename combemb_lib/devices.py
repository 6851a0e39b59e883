"""Where to compute, and seeding it."""

import shutil
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from combemb_lib.checks import check_choice

_GET_TORCH = "https://pytorch.org/get-started/locally/ has a torch for your GPU; device='cpu' silences this"
_GENERATOR_LOCK = threading.RLock()


def resolve_device(device: str | torch.device = "auto") -> torch.device:
    """The device to compute on: "auto" takes CUDA if torch can use it, then Apple's MPS, then the CPU."""
    if device == "auto":
        return _best_device()
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kinds = [kind for kind, present in available.items() if present]
    check_choice("On this machine, device", str(device).partition(":")[0], ["auto", *kinds])
    return torch.device(device)


def describe_device(device: str | torch.device = "auto") -> str:
    """The hardware that `device` stands for, such as "NVIDIA T4"."""
    device = resolve_device(device)
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    processor = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    return f"{processor}, MPS" if device.type == "mps" else f"{processor}, threads: {torch.get_num_threads()}"


@contextmanager
def seeded(seed: int, device: str | torch.device = "cpu") -> Iterator[None]:
    """Seed torch for the block and restore its state afterwards. Threads take turns, as they share that state."""
    device = torch.device(device)
    devices = [] if device.type == "cpu" else [device]
    with _GENERATOR_LOCK, torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        (torch.manual_seed if devices else torch.default_generator.manual_seed)(seed)
        yield


@cache
def _best_device() -> torch.device:
    if torch.cuda.is_available():
        try:
            torch.ones(1, device="cuda").add(1).item()  # torch may have no kernels for an older GPU
            return torch.device("cuda")
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            warnings.warn(f"Using the CPU, as the GPU fails ({cause}). {_GET_TORCH}.", stacklevel=3)
    elif torch.version.cuda is None and shutil.which("nvidia-smi"):
        warnings.warn(f"Using the CPU, as this torch was built without CUDA. {_GET_TORCH}.", stacklevel=3)
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
