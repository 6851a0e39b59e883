"""Random views of whole batches, on the batch's device. Images are float (B, C, H, W) in [0, 1]; features (B, D)."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Augment = Callable[[Tensor], Tensor]


def as_float(batch: Tensor) -> Tensor:
    """(B, H, W, C) uint8 images become float (B, C, H, W) in [0, 1]. Features pass through."""
    if batch.ndim != 4:
        return batch
    images = batch.permute(0, 3, 1, 2) / 255
    return images.contiguous() if images.is_mps else images  # there, batch norm mistakes channels-last gradients


def drop(features: Tensor, share: float = 0.2) -> Tensor:
    """Zero a share of the coordinates and rescale the rest."""
    n_rows, width = features.shape
    # Rows take their masks from a small pool, since random numbers are the costly part on a CPU.
    pool = (torch.rand(64, width, device=features.device) >= share) / (1 - share)
    return features * pool.index_select(0, torch.randint(64, (n_rows,), device=features.device))


def crop(images: Tensor, padding: str = "zeros") -> Tensor:
    """Pad by an eighth of the side (4 pixels of 32), crop back at random, and flip half of the images."""
    height, width = images.shape[2:]
    dx, dy = (
        torch.randint(-(side // 8), side // 8 + 1, (len(images),), device=images.device) * (2 / side)
        for side in (width, height)
    )
    zero = torch.zeros_like(dx)
    return _warp(images, [_flips(images), zero, dx, zero, zero + 1, dy], padding)


def shift(images: Tensor) -> Tensor:
    """`crop` with mirrored borders."""
    return crop(images, "reflection")


def wobble(images: Tensor) -> Tensor:
    """A slight turn, stretch and shift, with no flip: for digits and other symbols."""
    a, b, c, d, e, f = (_uniform(images, -0.15, 0.15) for _ in range(6))
    return _warp(images, [1 + a, b, c, d, 1 + e, f])


def turn(images: Tensor) -> Tensor:
    """A turn by any angle, and a flip: for images with no upright, such as plankton or cells."""
    angle, flip = _uniform(images, 0, 2 * math.pi), _flips(images)
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    return _warp(images, [flip * cos, -sin, zero, flip * sin, cos, zero])


def zoom(images: Tensor) -> Tensor:
    """A resized crop of at least half of the area, and a flip."""
    sharpest = "bilinear" if images.is_mps else "bicubic"
    return _warp(images, _resized_crop(images, 0.5), "reflection", sharpest).clamp(0, 1)


def colour(images: Tensor) -> Tensor:
    """`crop`, then SimCLR's colour changes."""
    return _recolour(crop(images))


def simclr(images: Tensor) -> Tensor:
    """A resized crop of at least a fifth of the area, a flip, colour jitter and occasional greyscale."""
    return _recolour(_warp(images, _resized_crop(images, 0.2), "reflection"))


ON_FEATURES: dict[str, Augment] = {"none": lambda batch: batch, "drop": drop}
AUGMENTATIONS = ON_FEATURES | {each.__name__: each for each in (crop, shift, wobble, turn, zoom, colour, simclr)}


def default_augment(shape: tuple[int, ...], frozen: bool = False) -> Augment:
    """The views for items of shape (D,) or (H, W, C). Grey images, such as digits, are never flipped.

    A `frozen` backbone hardly notices a shift, so its photographs are zoomed.
    """
    if len(shape) == 1:
        return drop
    return wobble if shape[2] == 1 else zoom if frozen else crop


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(images), device=images.device)


def _flips(images: Tensor) -> Tensor:
    return torch.where(_uniform(images, 0, 1) < 0.5, -1.0, 1.0)


def _resized_crop(images: Tensor, smallest: float) -> list[Tensor]:
    area, ratio = _uniform(images, smallest, 1), _uniform(images, math.log(3 / 4), math.log(4 / 3)).exp()
    width, height = (area * ratio).sqrt().clamp(max=1), (area / ratio).sqrt().clamp(max=1)
    dx, dy = ((1 - side) * _uniform(images, -1, 1) for side in (width, height))
    zero = torch.zeros_like(dx)
    return [width * _flips(images), zero, dx, zero, height, dy]


def _warp(images: Tensor, matrix: list[Tensor], padding: str = "zeros", mode: str = "bilinear") -> Tensor:
    """Resample each image under its own 2 x 3 affine map, given as six (B,) entries.

    "zeros" pads with the image's own ground: the mean of its corners.
    """
    ground = (images[..., :1, :1] + images[..., :1, -1:] + images[..., -1:, :1] + images[..., -1:, -1:]) / 4
    grid = F.affine_grid(torch.stack(matrix, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    return ground + F.grid_sample(images - ground, grid, mode, padding, align_corners=False)


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def _recolour(images: Tensor) -> Tensor:
    """Jitter brightness, contrast, saturation (0.4 each) and hue (0.1) of 80% of the images; turn 20% grey."""

    def draw(low: float, high: float) -> Tensor:
        return _uniform(images, low, high).view(-1, 1, 1, 1)

    changed = (images * draw(0.6, 1.4)).clamp(0, 1)
    changed = torch.lerp(_grey(changed).mean((2, 3), keepdim=True), changed, draw(0.6, 1.4)).clamp(0, 1)
    changed = torch.lerp(_grey(changed), changed, draw(0.6, 1.4))
    angle, axis = draw(-0.2 * math.pi, 0.2 * math.pi), changed.mean(1, keepdim=True)  # hue turns about the grey axis
    across = (changed.roll(1, 1) - changed.roll(-1, 1)) / math.sqrt(3)
    changed = (axis + (changed - axis) * angle.cos() + across * angle.sin()).clamp(0, 1)
    images = torch.where(draw(0, 1) < 0.8, changed, images)
    return torch.where(draw(0, 1) < 0.2, _grey(images), images)
