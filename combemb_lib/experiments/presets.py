"""Named recipes, and the three profiles. A recipe applies to any data set, whatever it was written for."""

from dataclasses import dataclass, field, replace
from typing import Any

from combemb_lib.methods import CombEmb, Method, NeuralMethod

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


@dataclass(frozen=True)
class Preset:
    """Every trained method shares the backbone and schedule; the loss settings reach only CombEmb."""

    backbone: str
    batch_size: int
    temperature: float  # tau
    pair_threshold: float  # gamma
    bit_lengths: tuple[int, ...]  # those of the paper's tables
    learning_rate: float = 2e-4
    epochs: int = 200
    discovery_backbone: str = "cifar-resnet18"  # starts from SimCLR instead of ImageNet
    simclr_epochs: int = 200
    departures: dict[str, Any] = field(default_factory=dict)  # from the paper's CombEmb

    def settings(self, method: type[Method], task: str, on_images: bool) -> dict[str, Any]:
        """The recipe as keywords of `method`. Feature vectors keep their adapter in place of the backbone."""
        if not issubclass(method, NeuralMethod):
            return {"backbone": CONTROLS_BACKBONE} if on_images else {}
        chosen: dict[str, Any] = {"epochs": self.epochs, "batch_size": self.batch_size}
        if issubclass(method, CombEmb):
            chosen |= _PAPER_COMBEMB | {"temperature": self.temperature, "pair_threshold": self.pair_threshold}
            chosen |= self.departures
        if hasattr(method, "bits"):  # the discovery baselines keep the rates of their own optimisers
            chosen["learning_rate"] = self.learning_rate
        if not on_images:
            return {name: value for name, value in chosen.items() if name != "augment"}
        if task == "discovery":
            start = {"backbone": self.discovery_backbone, "pretrained": False, "simclr_epochs": self.simclr_epochs}
            return chosen | start
        return chosen | {"backbone": self.backbone}


PRESETS = {
    "paper-cifar10": Preset("vgg", 512, 0.2, 0.85, (12, 24, 48)),
    "paper-cifar100": Preset("vgg", 512, 0.1, 0.95, (24, 48, 72)),
    "paper-nus-wide": Preset("alexnet", 256, 0.04, 0.95, (12, 24, 48), 1e-5, discovery_backbone="resnet18"),
    "paper-cub": Preset("resnet18", 256, 0.04, 0.95, (24, 48, 72), discovery_backbone="resnet18"),
    "paper-tiny-imagenet": Preset("resnet18", 512, 0.04, 0.95, (72,)),
}
PRESETS["ours-cifar10"] = replace(  # not the paper's: a stronger L_sim, a larger input and colour jitter
    PRESETS["paper-cifar10"],
    backbone="resnet18@96",
    epochs=25,
    departures={"similarity_scale": 5.0, "similarity_weight": 2.0, "augment": "colour"},
)


def paper_preset(dataset_name: str) -> str:
    """The paper's recipe for a benchmark, or for its features. Any other data set gets CIFAR-10's."""
    name = f"paper-{dataset_name.removesuffix('-features').replace('cub100', 'cub')}"
    return name if name in PRESETS else "paper-cifar10"


def shortened(settings: dict[str, Any], from_preset: bool) -> dict[str, Any]:
    """The smoke profile: a few small steps a stage, and none of the weights that a preset would download."""
    limits = {name: SMOKE_STEPS for name in settings if name.endswith("steps")}
    limits |= {"batch_size": SMOKE_BATCH, "simclr_epochs": 1}
    changes = {name: min(settings[name], limit) for name, limit in limits.items() if settings.get(name)}
    if "epochs" in settings:
        changes["epochs"] = None
    if from_preset:
        changes |= {"pretrained": False} if "pretrained" in settings else {"backbone": "auto"}
    return settings | changes
