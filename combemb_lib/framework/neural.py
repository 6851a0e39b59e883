"""Methods that train a network on the shared loop."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.backbones import Backbone, build_backbone, choose_backbone
from combemb_lib.checks import check_choice, check_number
from combemb_lib.datasets.features import View
from combemb_lib.datasets.inputs import Inputs
from combemb_lib.devices import resolve_device, seeded
from combemb_lib.discovery.metric import Rescaling
from combemb_lib.framework.base import Method
from combemb_lib.framework.settings import learnt
from combemb_lib.training import Batch, Batches, Callback, Stage, Terms, Trainer, exponential_decay
from combemb_lib.training.augment import AUGMENTATIONS, ON_FEATURES, as_float, default_augment
from combemb_lib.training.batches import ViewedFeatures, to_tensor
from combemb_lib.training.checkpoints import Checkpoints, to_arrays, to_tensors
from combemb_lib.training.precision import has_bfloat16, place, run_backbone
from combemb_lib.training.simclr import SimCLR


class _Fitting(NamedTuple):
    """What only a running fit holds."""

    trainer: Trainer
    checkpoints: Checkpoints
    data: tuple[Inputs, np.ndarray]  # for a stage that is given no batches


class NeuralMethod(Method):
    """A backbone with heads. Subclasses write `_heads` and `_losses`; one with several stages also writes `_fit`.

    Parameters
    ----------
    steps
        The length of the main stage.
    epochs
        Passes over the labelled rows. If given, it replaces `steps`.
    batch_size
        Rows a step, labelled and unlabelled together.
    learning_rate
        At the start of a stage; it then decays.
    weight_decay
        The optimiser's.
    augment
        How views are made. "auto" takes "crop" for colour images, "wobble" for grey ones and "drop" for features.
        Under a frozen backbone it takes "zoom" for colour images. "turn" suits images with no upright; the others are
        "shift", "colour", "simclr" and "none".
    frozen
        Whether the backbone stays fixed, under a small trained adapter. None freezes a pretrained timm model, and
        trains a built-in network or a module.
    frozen_views
        How many versions of each image a frozen backbone embeds, once, for training to draw its views from: the image
        itself, and augmented ones. With 1, a view only drops features.
    pretrained
        Start from published weights, where the backbone has them.
    simclr_epochs
        Pre-train the backbone with SimCLR for so many passes over all rows.
    simclr_batch_size
        Images a step of SimCLR. Lower it if memory runs out.
    amp
        Train the backbone in bfloat16 on GPUs that have it.
    accelerate
        On CUDA, replay the step as a graph, and compile it for a long stage.
    """

    steps: int = 600
    epochs: int | None = None
    batch_size: int = 512
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    augment: str = "auto"
    frozen: bool | None = None
    frozen_views: int = 3
    pretrained: bool = True
    simclr_epochs: int = 0
    simclr_batch_size: int = 512
    amp: bool = True
    accelerate: bool = True

    scaler_: Any = learnt()  # the fixed map before the network, if that reads feature vectors
    network_shape_: tuple[int, ...] = learnt()
    network_: Any = learnt()
    history_: list[dict[str, Any]] = learnt()

    shared_settings: ClassVar[frozenset[str]] = Method.shared_settings | {
        *("steps", "epochs", "batch_size", "learning_rate", "weight_decay", "augment", "frozen", "pretrained"),
        *("frozen_views", "simclr_epochs", "simclr_batch_size", "amp", "accelerate"),
    }

    def _run_fit(self, inputs: Inputs, labels: np.ndarray, callback: Callback | None, checkpoints: Checkpoints) -> None:
        features, self.scaler_ = self._frozen_features(inputs), None
        if features.ndim == 2:
            self.scaler_ = self._fit_scaler(features, labels)
            others = [self.scaler_(self._frozen_features(inputs, view=view)) for view in self._image_views()]
            inputs = ViewedFeatures.of([self.scaler_(features), *others]) if others else self.scaler_(features)
        self.network_shape_ = tuple(inputs.shape[1:])

        trainer, device = Trainer(callback, self.accelerate), resolve_device(self.device)
        self._fitting, self.history_ = _Fitting(trainer, checkpoints, (inputs, labels)), trainer.history
        with seeded(self.seed_, device):
            backbone = self._new_backbone(self.pretrained)
            if self.simclr_epochs:
                recipe = SimCLR(self.simclr_epochs, self.simclr_batch_size, self.seed_, self.amp)
                recipe.pretrain(backbone, inputs, trainer, device)
            self._size_heads(backbone, inputs, labels)
            self._build_network(backbone)
            self._fit(inputs, labels)
        del self._fitting

    # What subclasses write.

    def _size_heads(self, backbone: Backbone, inputs: Any, labels: np.ndarray) -> None:
        """Set the learnt attributes that `_heads` needs, such as the number of classes."""

    def _heads(self, width: int) -> dict[str, nn.Module]:
        """The modules that join "backbone" in `network_`. Loading a saved model calls this too."""
        return {}

    def _losses(self, batch: Batch) -> Terms:
        """Named, weighted scalar terms, which the loop adds up. On a GPU, fixed shapes and no `.item()` are faster."""
        raise NotImplementedError

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        self._train(self._losses, batches=self._batches(inputs, labels))

    def _embed(self, inputs: Any) -> np.ndarray:
        return self._predict(self._features, inputs)

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return self._adamw(network.parameters())

    def _usual_steps(self, n_rows: int) -> int:
        """The main stage's length, for a method whose `steps` may be None."""
        raise NotImplementedError

    def _fit_scaler(self, features: np.ndarray, labels: np.ndarray) -> Callable[[Any], np.ndarray]:
        """The fixed, storable map that feature vectors pass through before the network."""
        return Rescaling.fit(features)

    # What subclasses use.

    def _features(self, view: Tensor, backbone: nn.Module | None = None) -> Tensor:
        """The float32 output of the backbone, or of `backbone`."""
        return run_backbone(self.network_["backbone"] if backbone is None else backbone, view, self._bfloat16)

    def _adamw(self, parameters: Iterable[Any]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True)

    def _batches(self, inputs: Inputs, labels: np.ndarray, **options: Any) -> Batches:
        """Batches of these rows; `options` are those of `Batches`."""
        usable = AUGMENTATIONS if inputs.ndim == 4 else ON_FEATURES
        augment = usable.get(self.augment, default_augment(inputs.shape[1:]))
        options = {"augment": augment, "size": self.batch_size, **options}
        seed = self.seed_ + 1_000_003 * self._fitting.trainer.n_reports  # each stage has its own order
        return Batches(inputs, labels, **options, device=self._device, seed=seed)

    def _length(self, batches: Batches) -> int:
        """The main stage's number of steps."""
        if self.epochs is not None:
            return self.epochs * batches.steps_per_epoch
        return self.steps or self._usual_steps(len(batches.inputs))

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
        trainer, checkpoints, data = self._fitting
        batches = batches or self._batches(*data)
        network = self.network_ if network is None else self._place(network)
        optimiser, steps = optimiser or self._optimiser(network), steps or self._length(batches)
        stage = Stage(name, network, losses, batches, optimiser, steps, schedule, before_step)
        trainer.train(stage, checkpoints.path(name))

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
        for name, least in ("steps", 1), ("epochs", 1), ("batch_size", 2), ("simclr_batch_size", 2):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), least)
        check_choice("frozen", self.frozen, (None, True, False))
        check_number("frozen_views", self.frozen_views, 1)
        usable = AUGMENTATIONS if self._sees_views_of_images() else ON_FEATURES
        check_choice("For these inputs, augment", self.augment, ["auto", *usable])

    def _choose_backbone(self) -> tuple[str | nn.Module | None, bool]:
        return choose_backbone(
            self.backbone, self.input_shape_, self.frozen, self.pretrained, trains=True, device=self.device
        )

    def _sees_views_of_images(self) -> bool:
        has_network = len(self.input_shape_) == 3 and self.backbone_ != "pixels"
        return has_network and (not self.frozen_ or self.frozen_views > 1)

    def _image_views(self) -> list[View]:
        """The augmented versions of each image that the frozen backbone embeds."""
        if self.augment in ON_FEATURES or not self._sees_views_of_images():
            return []
        augment = AUGMENTATIONS.get(self.augment, default_augment(self.input_shape_, frozen=True))
        return [View(augment, number) for number in range(1, self.frozen_views)]

    def _new_backbone(self, pretrained: bool) -> Backbone:
        """The part of the network that reads the inputs, or their frozen features."""
        source = "adapter" if self.frozen_ or self.backbone_ is None else self.backbone_
        return build_backbone(source, self.network_shape_, pretrained)

    def _build_network(self, backbone: Backbone) -> None:
        self.network_ = self._place(nn.ModuleDict({"backbone": backbone, **self._heads(backbone.width)})).eval()

    def _place(self, network: nn.Module) -> nn.Module:
        self._device = resolve_device(self.device)
        self._bfloat16 = self.amp and has_bfloat16(self._device)
        return place(network, self._device)

    def _frozen_features(self, inputs: Inputs, **options: Any) -> Any:
        return super()._frozen_features(inputs, pretrained=self.pretrained, **options)

    def _read(self, X: Any) -> Inputs:
        inputs = super()._read(X)
        return self.scaler_(inputs) if self.scaler_ else inputs

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        lasting = {name: value for name, value in state["undeclared"].items() if not name.startswith("_")}
        return state | {"network_": to_arrays(self.network_.state_dict()), "undeclared": lasting}

    @classmethod
    def from_state(cls, state: dict[str, Any], backbone: nn.Module | None = None) -> Self:
        model = super().from_state(state, backbone)
        with seeded(0):
            model._build_network(model._new_backbone(pretrained=False))
        model.network_.load_state_dict(to_tensors(state["network_"]))
        return model
