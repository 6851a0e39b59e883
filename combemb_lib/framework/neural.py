"""Methods that train a network on the shared loop."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.backbones import BUILT_IN, Backbone, build_backbone
from combemb_lib.checks import check_choice, check_number
from combemb_lib.datasets.images import content_of
from combemb_lib.datasets.inputs import Inputs
from combemb_lib.devices import resolve_device
from combemb_lib.discovery.metric import Rescaling
from combemb_lib.framework.base import Method
from combemb_lib.storage import StrPath, fingerprint
from combemb_lib.training import Batch, Batches, Callback, Progress, Stage, Terms, exponential_decay, seeded, train
from combemb_lib.training.augment import AUGMENTATIONS, as_float, default_augment
from combemb_lib.training.batches import to_tensor
from combemb_lib.training.checkpoints import to_arrays, to_tensors
from combemb_lib.training.simclr import pretrain


@dataclass
class _Fitting:
    """What only a running fit holds."""

    inputs: Inputs
    labels: np.ndarray
    callback: Callback | None
    checkpoint_stem: Path | None
    checkpoints: list[Path] = field(default_factory=list)


class NeuralMethod(Method):
    """A backbone with heads. Subclasses write `_heads` and `_losses`; one with several stages also writes `_fit`."""

    frozen: bool | None = None  # None freezes a timm model, and trains a built-in network or a module
    pretrained: bool = True  # start from ImageNet weights, where the backbone has them
    simclr_epochs: int = 0  # pre-train the backbone with SimCLR first
    steps: int = 600
    epochs: int | None = None  # passes over the labelled rows; replaces `steps`
    batch_size: int = 512
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    augment: str = "auto"  # a name in AUGMENTATIONS
    amp: bool = True  # run the backbone in bfloat16 on GPUs that have it
    accelerate: bool = True  # on CUDA, compile long stages and replay them as a graph

    # What subclasses write.

    def _heads(self, width: int) -> dict[str, nn.Module]:
        """The modules that join "backbone" in `network_`. Loading a saved model calls this too."""
        return {}

    def _losses(self, batch: Batch) -> Terms:
        """Named, weighted scalar terms, which the loop adds up. Use fixed shapes and no `.item()`."""
        raise NotImplementedError

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._train(self._losses)

    def _embed(self, inputs: Any) -> np.ndarray:
        return self._predict(self._features, inputs)

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return self._adamw(network.parameters())

    # What subclasses use.

    def _features(self, view: Tensor, backbone: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Run the backbone, or `backbone`, in mixed precision. The result is float32, for heads and losses."""
        with torch.autocast("cuda", torch.bfloat16, enabled=self._mixed_precision, cache_enabled=False):
            return (self.network_["backbone"] if backbone is None else backbone)(view).float()

    def _adamw(self, parameters: Iterable[Any]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True)

    def _batches(self, **options: Any) -> Batches:
        """Batches of the running fit; `options` are those of `Batches`."""
        augment = default_augment(self.network_shape_) if self.augment == "auto" else AUGMENTATIONS[self.augment]
        fitting = self._fitting
        defaults = {"inputs": fitting.inputs, "labels": fitting.labels, "augment": augment, "size": self.batch_size}
        seed = self.seed_ + 1_000_003 * len(self.history_)  # each stage has its own order
        return Batches(**{**defaults, **options}, device=self._device, seed=seed)

    def _length(self, batches: Batches) -> int:
        """The main stage's number of steps."""
        return self.steps if self.epochs is None else self.epochs * batches.steps_per_epoch

    def _train(
        self,
        losses: Callable[[Batch], Terms],
        name: str = "main",
        *,
        batches: Batches | None = None,
        steps: int | None = None,
        network: nn.Module | None = None,
        optimiser: torch.optim.Optimizer | None = None,
        schedule: Callable[[float], float] = exponential_decay,
        before_step: Callable[[int], None] | None = None,
    ) -> None:
        """Run one stage, under a `name` of its own, and add its reports to `history_`. Optimisers must be fused."""
        fitting, batches = self._fitting, batches or self._batches()
        network = self.network_ if network is None else self._place(network)
        optimiser, steps = optimiser or self._optimiser(network), steps or self._length(batches)
        stage = Stage(name, network, losses, batches, optimiser, steps, schedule, before_step)
        checkpoint = Path(f"{fitting.checkpoint_stem}-{name}.safetensors") if fitting.checkpoint_stem else None
        fitting.checkpoints += [checkpoint] if checkpoint else []

        def report(progress: Progress) -> None:
            if fitting.callback:
                fitting.callback(replace(progress, history=self.history_ + progress.history))

        self.history_ += train(stage, report, checkpoint, self.accelerate)

    def _predict(self, function: Callable[[Tensor], Tensor], inputs: Inputs) -> np.ndarray:
        """Apply `function` to unaugmented inputs, a chunk at a time, with the network in evaluation mode."""
        network, was_training = self._place(self.network_), self.network_.training
        chunk = int(np.clip(2**20 // np.prod(inputs.shape[1:]), 32, 2048))
        network.eval()
        with torch.no_grad():
            outputs = [
                function(as_float(to_tensor(inputs[start : start + chunk]).to(self._device))).cpu().numpy()
                for start in range(0, len(inputs), chunk)
            ]
        network.train(was_training)
        return np.concatenate(outputs)

    # The shared machinery.

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("steps", self.steps, 1)
        for name, least in ("epochs", 1), ("batch_size", 2):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), least)
        check_choice("frozen", self.frozen, (None, True, False))
        on_images = len(self.input_shape_) == 3 and self._frozen_backbone() is None
        check_choice(
            "For these inputs, augment", self.augment, ["auto", *(AUGMENTATIONS if on_images else ("none", "drop"))]
        )

    def _frozen_backbone(self) -> str | nn.Module | None:
        backbone = self._chosen_backbone()
        if self.backbone == "pixels" or backbone is None:
            return backbone
        if self.frozen is not None:
            return backbone if self.frozen else None
        from_timm = isinstance(backbone, str) and backbone.partition("@")[0] not in (*BUILT_IN, "pixels")
        return backbone if from_timm else None

    def _new_backbone(self, pretrained: bool) -> Backbone:
        source = None if self._frozen_backbone() is not None else self._chosen_backbone()
        source = "adapter" if source is None else "small" if source == "pixels" else source
        return build_backbone(source, self.network_shape_, pretrained)

    def _run_fit(self, inputs: Inputs, labels: np.ndarray, callback: Callback | None, folder: StrPath | None) -> None:
        if inputs.ndim == 2:
            self.scaler_ = self._fit_scaler(np.asarray(inputs), labels)
            inputs = self.scaler_(inputs)
        self.network_shape_ = tuple(inputs.shape[1:])
        self.history_: list[dict[str, Any]] = []
        stem = None
        if folder is not None:
            settings = {**self.get_params(deep=False), "device": None}
            if isinstance(self.backbone, nn.Module):
                settings["backbone"] = repr(self.backbone), to_arrays(self.backbone.state_dict())
            key = fingerprint(self.name, self.version, settings, content_of(inputs), labels)
            stem = Path(folder).expanduser() / key
        self._fitting = _Fitting(inputs, labels, callback, stem)
        with seeded(self.seed_, resolve_device(self.device)):
            backbone = self._new_backbone(self.pretrained)
            if self.simclr_epochs:
                pretrain(self, backbone, inputs, callback)
            self._build_network(backbone)
            self._fit(inputs, labels)
        for checkpoint in self._fitting.checkpoints:
            checkpoint.unlink(missing_ok=True)
        del self._fitting

    def _build_network(self, backbone: Backbone) -> None:
        self.network_: Any = self._place(nn.ModuleDict({"backbone": backbone, **self._heads(backbone.width)})).eval()

    def _place(self, network: nn.Module) -> nn.Module:
        self._device = resolve_device(self.device)
        on_cuda = self._device.type == "cuda"
        self._mixed_precision = self.amp and on_cuda and torch.cuda.get_device_capability(self._device) >= (8, 0)
        return network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _fit_scaler(self, features: np.ndarray, labels: np.ndarray) -> Callable[[Any], np.ndarray]:
        """The fixed, storable map that feature vectors pass through before the network."""
        return Rescaling.fit(features)

    def _read(self, X: Any) -> Inputs:
        inputs = super()._read(X)
        return self.scaler_(inputs) if inputs.ndim == 2 else inputs

    def to_state(self) -> dict[str, Any]:
        state = {name: value for name, value in super().to_state().items() if not name.startswith("_")}
        return {**state, "network_": to_arrays(self.network_.state_dict())}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        with seeded(0, torch.device("cpu")):
            model._build_network(model._new_backbone(pretrained=False))
        model.network_.load_state_dict(to_tensors(state["network_"]))
        return model
