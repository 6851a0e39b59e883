"""Backbones train in bfloat16 on GPUs that have it. Heads, losses and everything outside training stay float32."""

import torch
from torch import Tensor, nn


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def run_backbone(backbone: nn.Module, inputs: Tensor, bfloat16: bool) -> Tensor:
    if not (bfloat16 and backbone.training):
        return backbone(inputs).float()
    with torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False):
        return backbone(inputs).float()


def place(network: nn.Module, device: torch.device) -> nn.Module:
    """Move a network. On MPS, batch norm mistakes the gradients of channels-last maps."""
    layout = torch.contiguous_format if device.type == "mps" else torch.preserve_format
    return network.to(device, memory_format=layout)  # type: ignore[call-overload]
