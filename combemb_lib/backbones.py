"""Networks from an input to one feature vector. Image backbones take float (B, C, H, W) in [0, 1]."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from combemb_lib.devices import resolve_device
from combemb_lib.int8 import Int8Transformer

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
DINOV2_INT8 = f"{DINOV2}+int8"  # several times as fast on a CPU, with slightly different features
BUILT_IN = ("adapter", "small", "vgg", "alexnet", "resnet18", "cifar-resnet18")
SMALL_IMAGE_SIDE = 64  # grey images up to this size are taken for symbols, such as digits
_SMALLEST_PHOTOGRAPH = 32
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CIFAR = ((0.4927, 0.4852, 0.4489), (0.2471, 0.2438, 0.2625))


class Standardise(nn.Module):
    """Resize to `size` if given, and normalise. Three means turn a grey image into three channels."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], size: int | None = None) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if self.size and images.shape[2:] != (self.size, self.size):
            shrinks = max(images.shape[2:]) > self.size
            images = F.interpolate(images, (self.size, self.size), mode="bicubic", antialias=shrinks).clamp(0, 1)
        return (images - self.mean) / self.std


class _Contiguous(nn.Module):
    """Batches are stored channels last, which a user's `x.view(len(x), -1)` does not expect."""

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.contiguous()


class Backbone(nn.Module):
    """`early` stages, then the `last` one, then `pool`: (B, ...) inputs to (B, width) features."""

    def __init__(self, early: Sequence[nn.Module], last: nn.Module, pool: nn.Module | None, width: int) -> None:
        super().__init__()
        self.early, self.last, self.pool, self.width = nn.Sequential(*early), last, pool, width

    def forward(self, inputs: Tensor) -> Tensor:
        output = self.last(self.early(inputs))
        return output if self.pool is None else self.pool(output)

    def freeze_early_stages(self) -> None:
        """Let only the last stage learn. A backbone that is not divided into stages stays trainable."""
        self.early.requires_grad_(False)


def fastest_dinov2(device: str | torch.device = "auto") -> str:
    """The default frozen backbone for photographs: in 8 bits on a CPU, and in float32 on a GPU."""
    return DINOV2_INT8 if resolve_device(device).type == "cpu" else DINOV2


def choose_backbone(
    requested: str | nn.Module,
    input_shape: Sequence[int],
    frozen: bool | None,
    pretrained: bool,
    trains: bool,
    device: str | torch.device = "auto",
) -> tuple[str | nn.Module | None, bool]:
    """The backbone that a method gets, never "auto", and whether it is frozen. `trains`: whether the method can."""
    if isinstance(requested, nn.Module):
        return copy.deepcopy(requested), bool(frozen) or not trains
    if not isinstance(name := requested, str):
        raise TypeError(f"backbone must be a name or a torch module, not {requested!r}.")
    if requested == "auto" and len(input_shape) == 1:
        return "adapter" if trains else None, False
    if requested == "auto":
        from_scratch = "small" if trains and not frozen else "pixels"
        side, in_colour = max(input_shape[:2]), input_shape[2] == 3
        is_photograph = side > SMALL_IMAGE_SIDE or (in_colour and side >= _SMALLEST_PHOTOGRAPH)
        dinov2 = DINOV2 if trains and frozen is False else fastest_dinov2(device)
        name = dinov2 if pretrained and is_photograph else from_scratch
    if name == "pixels" or not trains:
        return name, True
    if DINOV2_INT8 in name:
        if frozen is False:
            raise ValueError(f"backbone={name!r} cannot be trained. Leave it frozen, or use backbone={DINOV2!r}.")
        return name, True
    is_pretrained_timm = pretrained and name.partition("@")[0] not in BUILT_IN
    return name, is_pretrained_timm if frozen is None else frozen


def build_backbone(source: str | nn.Module, input_shape: Sequence[int], pretrained: bool = True) -> Backbone:
    """Build a backbone for inputs of shape (D,) or (H, W, C).

    `source` is a built-in name, a timm name or a module, which is copied. "name@96" resizes images to 96 pixels.
    """
    if isinstance(source, nn.Module):
        return _wrap(copy.deepcopy(source), [_Contiguous()], input_shape)
    return _named(source, input_shape, pretrained).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _named(source: str, input_shape: Sequence[int], pretrained: bool) -> Backbone:
    name, _, pixels = source.removeprefix("timm/").partition("@")
    if (name == "adapter") != (len(input_shape) == 1):
        raise ValueError(f"backbone={source!r} cannot read inputs of shape {tuple(input_shape)}. Try backbone='auto'.")
    size = int(pixels) if pixels else None
    match name:
        case "adapter":
            return Backbone([], nn.Sequential(nn.Linear(input_shape[0], 512), nn.GELU()), None, 512)
        case "small":
            return _small(input_shape, size)
        case "vgg":
            return _modified_vgg(pretrained, size)
        case "alexnet":
            return _alexnet(pretrained, size or 224)
        case "resnet18":
            return _resnet18(_timm("resnet18.a1_in1k", pretrained), Standardise(*_IMAGENET, size or 224))
        case "cifar-resnet18":
            resnet = _timm("resnet18", pretrained=False, zero_init_last=False)
            resnet.conv1, resnet.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
            return _resnet18(resnet, Standardise(*_CIFAR, size))
    size = size or (224 if "dinov2" in name else None)  # timm's 518 pixels would cost five times as much
    if name == DINOV2_INT8:
        model = _timm(DINOV2, pretrained, img_size=size)
        return Backbone([Standardise(*_IMAGENET, size)], Int8Transformer(model), None, model.embed_dim)
    return _from_timm(name, size, input_shape, pretrained)


def _from_timm(name: str, size: int | None, input_shape: Sequence[int], pretrained: bool) -> Backbone:
    import timm

    is_fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    try:
        model = _timm(name, pretrained, **({"img_size": size} if size and is_fixed else {}))
        config = model.pretrained_cfg
        standardise = Standardise(config["mean"], config["std"], size or config["input_size"][-1])
        return _wrap(model, [standardise], input_shape)
    except (AssertionError, RuntimeError, TypeError) as error:
        if not size:
            raise
        usual = getattr(timm.get_pretrained_cfg(name), "input_size", ["a fixed number of"])[-1]
        raise ValueError(f"{name} cannot read images of {size} pixels: it is made for {usual}. ({error})") from error


def _timm(name: str, pretrained: bool, **options: Any) -> Any:
    import timm
    from huggingface_hub import constants as hub

    hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, 86_400)  # mirrors set years, which overflow its client
    if ":" not in name and not timm.is_model(name):
        raise ValueError(f"backbone={name!r} is neither a timm model nor one of {', '.join(BUILT_IN)}.")
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except OSError as error:
        advice = "Go online once so that they are cached, or use backbone='small', which needs no download"
        raise OSError(f"Cannot get the weights of {name} from the Hugging Face Hub. {advice}.") from error


def _wrap(module: nn.Module, early: list[nn.Module], input_shape: Sequence[int]) -> Backbone:
    backbone = Backbone(early, nn.Sequential(module, nn.Flatten()), None, 0).cpu().eval()
    with torch.no_grad():
        backbone.width = backbone(torch.zeros(1, *input_shape).movedim(-1, 1)).shape[1]
    return backbone


def _conv(n_in: int, n_out: int, stride: int = 1, eps: float = 1e-5) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(n_in, n_out, 3, stride, 1), nn.BatchNorm2d(n_out, eps), nn.ReLU(inplace=True))


def _average() -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _small(input_shape: Sequence[int], size: int | None) -> Backbone:
    """Strided convolutions down to a map of at most 2 x 2, whose cells stay apart: position matters in tiny images."""
    side, channels = size or max(input_shape[:2]), [16]
    stride = 2 if side > 16 else 1
    stages: list[nn.Module] = [Standardise([0.5], [0.25], side), _conv(input_shape[2], 16, stride)]
    side = -(-side // stride)
    while side > 2 or len(channels) == 1:
        side = (side + 1) // 2
        channels.append(min(2 * channels[-1], 128))
        stages.append(_conv(channels[-2], channels[-1], stride=2))
    return Backbone(stages[:-1], stages[-1], nn.Flatten(), channels[-1] * side**2)


class _TwoBranches(nn.Module):
    """The modified VGG's ending: the averages of block 4 and of its input, side by side."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([self.block(maps), maps], dim=1)


def _modified_vgg(pretrained: bool, size: int | None) -> Backbone:
    """GPQ's network for 32 x 32 images: VGG-16's first ten convolutions, with fresh batch norm."""
    widths = [3, 64, 64, 128, 128, 256, 256, 256, 512, 512, 512]
    convs = [_conv(n_in, n_out, eps=1e-3) for n_in, n_out in zip(widths, widths[1:], strict=False)]
    if pretrained:
        trained = [layer for layer in _timm("vgg16.tv_in1k", True).features if isinstance(layer, nn.Conv2d)]
        for conv, source in zip(convs, trained, strict=False):
            conv[0].load_state_dict(source.state_dict())
    pool = nn.MaxPool2d(2)
    early = [Standardise(*_CIFAR, size or 32), *convs[:2], pool, *convs[2:4], pool, *convs[4:7], pool]
    return Backbone(early, _TwoBranches(nn.Sequential(*convs[7:])), _average(), 768)


def _alexnet(pretrained: bool, size: int) -> Backbone:
    from torchvision.models import alexnet

    model = alexnet(weights="IMAGENET1K_V1" if pretrained else None)
    early = [Standardise(*_IMAGENET, size), model.features, model.avgpool, nn.Flatten()]
    return Backbone(early, model.classifier[:-1], None, 4096)


def _resnet18(model: Any, standardise: Standardise) -> Backbone:
    stem = [standardise, model.conv1, model.bn1, model.act1, model.maxpool]
    return Backbone([*stem, model.layer1, model.layer2, model.layer3], model.layer4, _average(), 512)
