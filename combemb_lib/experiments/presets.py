"""Named recipes, and the three profiles. A recipe applies to any data set, whatever it was written for."""

from dataclasses import dataclass, field, replace
from typing import Any

from combemb_lib.experiments.discovery_recipes import published_settings
from combemb_lib.methods import CombEmb, CombEmbPlus, Method, NeuralMethod

PROFILES = ("smoke", "quick", "paper")
SMOKE_ROWS, SMOKE_STEPS, SMOKE_BATCH = 2000, 20, 64
CONTROLS_BACKBONE = "resnet18@224"  # frozen ImageNet features, for the methods that train no network

# Stated in the supplement for every data set, apart from the scale (kappa = M), which is our reading of Eq. 6.
_PAPER_COMBEMB = {
    "prototype_rate": 100.0,
    "subspace_width": 50,
    "sharpness": 20.0,
    "similarity_scale": None,
    "meta_weight": 1.0,
    "similarity_weight": 0.16,
    "consistency_weight": 12.5,
}
_AT_224_PIXELS: dict[str, Any] = {"discovery_backbone": "resnet18", "simclr_batch_size": 128}  # 512 needs 21 GiB
_RELEASED_GPQ = {"epochs": None, "steps": 3000, "batch_size": 1000, "learning_rate": 2e-4}


@dataclass(frozen=True)
class Preset:
    """Every trained method shares the backbone. As in the paper, the rivals keep their authors' own schedules."""

    backbone: str
    batch_size: int
    temperature: float  # tau
    pair_threshold: float  # gamma
    bit_lengths: tuple[int, ...]  # those of the paper's tables
    learning_rate: float = 2e-4
    epochs: int = 200
    discovery_backbone: str = "cifar-resnet18"  # starts from SimCLR instead of ImageNet
    simclr_epochs: int = 500
    simclr_batch_size: int = 512
    departures: dict[str, Any] = field(default_factory=dict)  # from the paper's CombEmb


@dataclass(frozen=True)
class FrozenPreset:
    """Every method reads the same frozen backbone, at its own defaults."""

    backbone: str


PRESETS: dict[str, Any] = {
    "paper-cifar10": Preset("vgg", 512, 0.2, 0.85, (12, 24, 48)),
    "paper-cifar100": Preset("vgg", 512, 0.1, 0.95, (24, 48, 72)),
    "paper-nus-wide": Preset("alexnet", 256, 0.04, 0.95, (12, 24, 48), 1e-5, **_AT_224_PIXELS),
    "paper-cub": Preset("resnet18", 256, 0.04, 0.95, (24, 48, 72), **_AT_224_PIXELS),
    "paper-tiny-imagenet": Preset("resnet18", 512, 0.04, 0.95, (72,)),
}
PRESETS["ours-cifar10"] = replace(  # not the paper's: a stronger L_sim, a larger input and colour jitter
    PRESETS["paper-cifar10"],
    backbone="resnet18@96",
    epochs=25,
    departures={"similarity_scale": 5.0, "similarity_weight": 2.0, "augment": "colour"},
)
PRESETS["frozen-resnet18"] = FrozenPreset("resnet18.a1_in1k@128")  # ours: the paper's setting, for a CPU


def preset_settings(name: str, method: type[Method], task: str, on_images: bool) -> dict[str, Any]:
    """A recipe as keywords of `method`. Feature vectors keep their adapter in place of the backbone."""
    preset = PRESETS[name]
    if isinstance(preset, FrozenPreset):
        frozen = {"frozen": True} if issubclass(method, NeuralMethod) else {}
        return {"backbone": preset.backbone, **frozen} if on_images else {}
    if not issubclass(method, NeuralMethod):
        return {"backbone": CONTROLS_BACKBONE} if on_images else {}
    chosen: dict[str, Any] = {"epochs": preset.epochs}
    if not issubclass(method, CombEmbPlus):  # which scales its own learning rate for fine-tuning
        chosen |= {"batch_size": preset.batch_size, "learning_rate": preset.learning_rate}
    chosen |= published_settings(method.name, name)
    if method.name == "gpq":
        chosen |= _RELEASED_GPQ
    if issubclass(method, CombEmb):
        chosen |= _PAPER_COMBEMB | {"temperature": preset.temperature, "pair_threshold": preset.pair_threshold}
        chosen |= preset.departures
    if not on_images:
        return {keyword: value for keyword, value in chosen.items() if keyword != "augment"}
    if task == "retrieval":
        return chosen | {"backbone": preset.backbone}
    simclr = {"simclr_epochs": preset.simclr_epochs, "simclr_batch_size": preset.simclr_batch_size}
    return chosen | {"backbone": preset.discovery_backbone, "pretrained": False} | simclr


def paper_preset(dataset_name: str) -> str:
    """The paper's recipe for a benchmark, or for its features. Any other data set gets CIFAR-10's."""
    name = f"paper-{dataset_name.removesuffix('-features').replace('cub100', 'cub')}"
    return name if name in PRESETS else "paper-cifar10"


def shortened(settings: dict[str, Any], from_preset: bool) -> dict[str, Any]:
    """The smoke profile: a few small steps a stage, and none of the weights that a preset would download."""
    limits = {name: SMOKE_STEPS for name in settings if name.endswith("steps")}
    limits |= {"batch_size": SMOKE_BATCH, "simclr_epochs": 1, "simclr_batch_size": SMOKE_BATCH, "frozen_views": 1}
    changes = {
        name: min(settings[name] or limit, limit) for name, limit in limits.items() if settings.get(name, 0) != 0
    }
    if "epochs" in settings:
        changes["epochs"] = None
    if from_preset and settings["backbone"] != "auto":
        changes |= {"pretrained": False} if "pretrained" in settings else {"backbone": "pixels"}
    return settings | changes
