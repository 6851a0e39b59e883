"""What every method offers: scikit-learn's conventions, checked input, frozen backbones, discovery and saving."""

import copy
import secrets
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import nn

from combemb_lib import storage
from combemb_lib.backbones import DINOV2
from combemb_lib.checks import check_choice, check_number
from combemb_lib.datasets.features import frozen_features
from combemb_lib.datasets.images import as_image_files
from combemb_lib.datasets.inputs import Inputs, check_inputs, encode_labels
from combemb_lib.devices import resolve_device
from combemb_lib.discovery import Clusters, discover
from combemb_lib.framework.found import Discovery
from combemb_lib.retrieval import Index
from combemb_lib.storage import Storable, StrPath
from combemb_lib.training import Callback
from combemb_lib.training.checkpoints import to_arrays, to_tensors

METHODS: dict[str, type["Method"]] = {}
_GIVEN_BACKBONE: ContextVar[nn.Module | None] = ContextVar("backbone", default=None)
SMALL_IMAGE_SIDE = 64  # above this, backbone="auto" is a frozen DINOv2


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Settings:
    """Turns each subclass's annotated attributes into constructor keywords."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        dataclass(cls, kw_only=True, eq=False, repr=False)


class Method(_Settings, Storable, BaseEstimator):
    """A method learns from partly labelled features or images. Subclasses write `_fit` and `_embed`.

    `class Mine(Method, name="mine")` enters `METHODS`.
    """

    backbone: str | nn.Module = "auto"  # "pixels", a built-in name, a timm name or a module
    device: str = "auto"
    random_state: int | None = 0

    name: ClassVar[str]
    version: ClassVar[int] = 1  # part of a checkpoint's key: raise it when the method's training changes
    needs_labels: ClassVar[bool] = True
    takes_multi_label: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.name = name or cls.__name__
        if name:
            METHODS[name] = cls

    def fit(
        self, X: Any, y: Any = None, *, callback: Callback | None = None, checkpoint_dir: StrPath | None = None
    ) -> Self:
        """Learn from X, (N, D) features or (N, H, W, C) uint8 images, and y, in which -1 marks an unlabelled row.

        `callback` receives the training's progress. With `checkpoint_dir`, the same call resumes a stopped fit.
        A fit that fails leaves the model as it was.
        """
        inputs = check_inputs(X)
        classes, labels = encode_labels(np.full(len(inputs), -1) if y is None else y, len(inputs))
        model = type(self)(**self.get_params(deep=False))
        model.classes_, model.input_shape_ = classes, tuple(inputs.shape[1:])
        model._check_settings()
        model._check_labels(labels)
        model.seed_ = secrets.randbits(31) if self.random_state is None else int(self.random_state)
        model._run_fit(model._prepare(inputs), labels, callback, checkpoint_dir)
        self.__dict__ = model.__dict__
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The (N, d) float32 embedding."""
        return self._embed(self._read(X))

    def discover(self, X: Any, y: Any = None, n_classes: int | None = None) -> np.ndarray:
        """One cluster id a row, seen classes first; `n_classes` counts seen and novel ones and is estimated if None.

        Leaves the details in `discovery_`.
        """
        inputs = self._read_to_cluster(X)
        classes, labels = encode_labels(np.full(len(inputs), -1) if y is None else y, len(inputs))
        if labels.ndim == 2:
            raise ValueError("discover puts each row in one cluster, so y must hold one label a row, not several.")
        self.discovery_ = Discovery(self, self._cluster(inputs, labels, n_classes), classes)
        return self.discovery_.clusters.groups

    def save(self, path: StrPath) -> None:
        """Write the fitted model to one file, which `load_model` reads."""
        check_is_fitted(self)
        storage.save(path, "model", self)

    # What subclasses write. `inputs` have passed through the frozen backbone, if any; `labels` are 0..S-1 or -1.

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        raise NotImplementedError

    def _embed(self, inputs: Any) -> np.ndarray:
        raise NotImplementedError

    def _read_to_cluster(self, X: Any) -> Inputs:
        """What `_cluster` and `_assign` receive."""
        return self._read(X)

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        return discover(self._embed(inputs), labels, n_classes, seed=self.seed_)

    def _assign(self, inputs: Any, clusters: Clusters) -> np.ndarray:
        return clusters.assign(self._embed(inputs))

    def _check_settings(self) -> None:
        """Check each setting against its annotation; numbers must not be negative. Subclasses add their own rules."""
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if field.type in (int, float) or (field.type in (int | None, float | None) and value is not None):
                check_number(field.name, value, whole=field.type in (int, int | None))
            elif field.type is bool:
                check_choice(field.name, value, (True, False))
        if not isinstance(self.backbone, str | nn.Module):
            raise TypeError(f"backbone must be a name or a torch module, not {self.backbone!r}.")
        resolve_device(self.device)

    def _frozen_backbone(self) -> str | nn.Module | None:
        """What turns inputs into fixed features before the method sees them; None if nothing does."""
        return self._chosen_backbone()

    def _chosen_backbone(self) -> str | nn.Module | None:
        if self.backbone != "auto":
            return self.backbone
        if len(self.input_shape_) == 1:
            return None
        return DINOV2 if max(self.input_shape_[:2]) > SMALL_IMAGE_SIDE else "pixels"

    # The shared machinery.

    def _run_fit(self, inputs: Inputs, labels: np.ndarray, callback: Callback | None, folder: StrPath | None) -> None:
        self._fit(inputs, labels)

    def _check_labels(self, labels: np.ndarray) -> None:
        method = type(self).__name__
        if len(labels) < 2:
            raise ValueError(f"{method} needs at least two rows, but X has one.")
        if labels.ndim == 2 and not self.takes_multi_label:
            raise ValueError(f"{method} needs one label a row, but y is multi-label.")
        if self.needs_labels and len(self.classes_) < 2:
            found = f"only one seen class, {self.classes_[0]}" if len(self.classes_) else "no labelled rows"
            raise ValueError(f"y has {found}. {method} needs labelled rows of at least two classes.")

    def _read(self, X: Any) -> Inputs:
        """Check new inputs against those of the fit, and prepare them in the same way."""
        check_is_fitted(self)
        inputs = check_inputs(X)
        if len(self.input_shape_) == 3 and not isinstance(inputs, np.ndarray):
            inputs = as_image_files(inputs, self.input_shape_)
        if tuple(inputs.shape[1:]) != self.input_shape_:
            raise ValueError(f"The model was fitted on rows of shape {self.input_shape_}, but X is {inputs.shape}.")
        return self._prepare(inputs)

    def _prepare(self, inputs: Inputs) -> Inputs:
        backbone = self._frozen_backbone()
        if backbone is None:
            return inputs
        if backbone == "pixels":
            return np.asarray(inputs).reshape(len(inputs), -1) / np.float32(255)
        return frozen_features(inputs, backbone, self.device)

    def to_state(self) -> dict[str, Any]:
        state = dict(vars(self))
        if isinstance(self.backbone, nn.Module):
            state["backbone"] = to_arrays(self.backbone.state_dict())  # its code cannot be stored without pickle
        if discovery := state.pop("discovery_", None):
            state["discovery"] = (discovery.clusters, discovery.seen_classes)
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        discovery = state.pop("discovery", None)
        model = super().from_state({**state, "device": "auto"})
        if discovery:
            model.discovery_ = Discovery(model, *discovery)
        if isinstance(weights := model.backbone, dict):
            if (module := _GIVEN_BACKBONE.get()) is None:
                raise ValueError(
                    "This model's backbone is your own module. Pass a new one: load_model(path, backbone=...)."
                )
            model.backbone = copy.deepcopy(module)
            model.backbone.load_state_dict(to_tensors(weights))
        return model


class CodeMethod(Method):
    """A method that gives each item M digits of `n_levels_` values. Subclasses write `_score_tables`."""

    bits: int = 24

    def score_tables(self, X: Any) -> np.ndarray:
        """(N, M, K) float32. As a query, row n scores a stored code c with the sum over m of table[n, m, c[m]]."""
        return self._score_tables(self._read(X))

    def encode(self, X: Any) -> np.ndarray:
        """(N, M) uint8 digits."""
        return self._encode(self._read(X))

    def build_index(self, X: Any, paths: Any = None) -> Index:
        """A searchable index of X's packed codes. Image files bring their own `paths`."""
        return Index(self, X, paths=paths)

    def _score_tables(self, inputs: Any) -> np.ndarray:
        raise NotImplementedError

    def _encode(self, inputs: Any) -> np.ndarray:
        return self._score_tables(inputs).argmax(2).astype(np.uint8)


def load_model(path: StrPath, backbone: nn.Module | None = None) -> Method:
    """Read a model that `save` wrote. If its backbone was a module, pass one of the same class to take the weights."""
    return _load(path, "model", backbone)


def load_index(path: StrPath, backbone: nn.Module | None = None) -> Index:
    """Read an index, with the model inside it. `backbone` is as in `load_model`."""
    return _load(path, "index", backbone)


def _load(path: StrPath, kind: str, backbone: nn.Module | None) -> Any:
    token = _GIVEN_BACKBONE.set(backbone)
    try:
        return storage.load(path, kind)
    finally:
        _GIVEN_BACKBONE.reset(token)
