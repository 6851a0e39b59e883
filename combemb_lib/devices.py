"""Where to compute."""

import torch

from combemb_lib.checks import check_choice


def resolve_device(device: str | torch.device = "auto") -> torch.device:
    """The device to compute on: "auto" takes CUDA, then Apple's MPS, then the CPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kinds = [kind for kind, present in available.items() if present]
    if device == "auto":
        return torch.device(kinds[0])
    check_choice("On this machine, device", str(device).partition(":")[0], ["auto", *kinds])
    return torch.device(device)
