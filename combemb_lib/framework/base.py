"""What every method offers: scikit-learn's conventions, checked input, frozen backbones, discovery and saving."""

import copy
import secrets
import warnings
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from combemb_lib import storage
from combemb_lib.backbones import choose_backbone
from combemb_lib.datasets.features import frozen_features
from combemb_lib.datasets.images import content_of
from combemb_lib.datasets.inputs import Inputs, check_inputs, encode_labels, is_labelled
from combemb_lib.devices import resolve_device
from combemb_lib.discovery import Clusters, discover
from combemb_lib.framework.found import Discovery
from combemb_lib.framework.settings import check_annotations, learnt, with_inherited_parameters
from combemb_lib.identity import identity_of
from combemb_lib.retrieval import Index, mean_average_precision
from combemb_lib.storage import Storable, StrPath
from combemb_lib.training import Callback
from combemb_lib.training.checkpoints import Checkpoints, to_arrays, to_tensors

METHODS: dict[str, type["Method"]] = {}
_SCORED_ROWS = 4000


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(learnt,))
@dataclass(kw_only=True, eq=False, repr=False)
class Method(Storable, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A method learns from partly labelled features or images. Subclasses write `_fit` and `_embed`.

    Annotated attributes become keywords, and `class Mine(Method, name="mine")` enters `METHODS`.

    Parameters
    ----------
    backbone
        What turns an input into features: "auto", "pixels", a built-in name such as "resnet18@96", a timm name, or a
        module. `backbone_` holds what "auto" became.
    device
        "auto" (CUDA, else MPS, else the CPU), or any torch device.
    random_state
        The seed. None draws one, which `seed_` then holds.
    """

    backbone: str | nn.Module = "auto"
    device: str | torch.device = "auto"
    random_state: int | None = 0

    classes_: np.ndarray = learnt()
    input_shape_: tuple[int, ...] = learnt()
    seed_: int = learnt()
    backbone_: str | nn.Module | None = learnt()
    frozen_: bool = learnt()

    name: ClassVar[str]
    title: ClassVar[str]  # as tables and figures print it
    version: ClassVar[int] = 1  # part of a run's key: raise it after a change that the key cannot see
    needs_labels: ClassVar[bool] = True
    takes_multi_label: ClassVar[bool] = False
    shared_settings: ClassVar[frozenset[str]] = frozenset({"backbone", "n_classes"})  # mean the same in any method

    def __init_subclass__(cls, name: str | None = None, title: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**{"stored_as": name} | keywords)
        cls.__doc__ = with_inherited_parameters(cls)
        dataclass(cls, kw_only=True, eq=False, repr=False)
        cls.name, cls.title = name or cls.__name__, title or cls.__name__
        if name:
            METHODS[name] = cls

    def fit(
        self, X: Any, y: Any = None, *, callback: Callback | None = None, checkpoint_dir: StrPath | None = None
    ) -> Self:
        """Learn from X, (N, D) features or (N, H, W, C) uint8 images, and y, in which -1 marks an unlabelled row.

        `callback` receives the training's progress. With `checkpoint_dir`, the same call resumes a stopped fit.
        A fit that fails leaves the model as it was.
        """
        model, inputs = type(self)(**self.get_params(deep=False)), check_inputs(X)
        model.classes_, labels = encode_labels(y, len(inputs))
        model.input_shape_ = tuple(inputs.shape[1:])
        model._check_columns(X, inputs, reset=True)
        model.backbone_, model.frozen_ = model._choose_backbone()
        model._check_settings()
        model._check_labels(labels)

        folder = None if checkpoint_dir is None else Path(checkpoint_dir).expanduser()
        checkpoints = Checkpoints(folder and folder / model.run_key(inputs, y))
        model.seed_ = checkpoints.first(secrets.randbits(31)) if self.random_state is None else int(self.random_state)
        model._run_fit(inputs, labels, callback, checkpoints)
        checkpoints.delete()

        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(vars(model))
        self._check_result(inputs)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The (N, d) float32 embedding."""
        return self._embed(self._read(X))

    def discover(self, X: Any, y: Any = None, n_classes: int | None = None) -> np.ndarray:
        """One cluster id a row, seen classes first; `n_classes` counts seen and novel ones and is estimated if None.

        Leaves the details in `discovery_`.
        """
        inputs = self._read_to_cluster(X)
        classes, labels = encode_labels(y, len(inputs))
        if labels.ndim == 2:
            raise ValueError("discover puts each row in one cluster, so y must hold one label a row, not several.")
        self.discovery_ = Discovery(self, self._cluster(inputs, labels, n_classes), classes)
        return self.discovery_.clusters.groups

    def score(self, X: Any, y: Any) -> float:
        """mAP of half of the labelled rows searching the other half. For novel classes, see `hidden_class_score`."""
        embedding = normalize(self.transform(X))
        labels = encode_labels(y, len(embedding))[1]
        rows = np.random.default_rng(0).permutation(np.flatnonzero(is_labelled(labels)))[:_SCORED_ROWS]
        database, queries = np.array_split(rows, 2)
        return mean_average_precision(embedding[queries] @ embedding[database].T, labels[queries], labels[database])

    def save(self, path: StrPath) -> None:
        """Write the fitted model to one file, which `load_model` reads."""
        check_is_fitted(self)
        storage.save(path, "model", self)

    def run_key(self, X: Inputs, y: Any) -> str:
        """A hash of all that shapes the fit: the method's code, its settings but the device, and the data."""
        settings = sorted(item for item in self.get_params(deep=False).items() if item[0] != "device")
        if self.backbone == "auto":  # which may differ between a CPU and a GPU
            settings.append(("auto", choose_backbone("auto", X.shape[1:], True, True, False, self.device)))
        return identity_of(type(self), settings, content_of(X), encode_labels(y, len(X)))

    # What subclasses write. `inputs` have passed through the frozen backbone, if any; `labels` are 0..S-1 or -1.

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        raise NotImplementedError

    def _embed(self, inputs: Any) -> np.ndarray:
        raise NotImplementedError

    def _read_to_cluster(self, X: Any) -> Inputs:
        """What `_cluster` and `_cluster_rows` receive."""
        return self._read(X)

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        return discover(self._embed(inputs), labels, n_classes, seed=self.seed_)

    def _cluster_rows(self, inputs: Any, clusters: Clusters) -> np.ndarray:
        """The rows that `clusters` compares, for later inputs."""
        return self._embed(inputs)

    def _check_settings(self) -> None:
        """Raise an error for an unusable setting, and change nothing."""
        check_annotations(self)
        resolve_device(self.device)

    def _check_result(self, inputs: Inputs) -> None:
        """Warn if the fit has come to nothing."""

    # The shared machinery.

    def _choose_backbone(self) -> tuple[str | nn.Module | None, bool]:
        return choose_backbone(
            self.backbone, self.input_shape_, True, pretrained=True, trains=False, device=self.device
        )

    def _run_fit(self, inputs: Inputs, labels: np.ndarray, callback: Callback | None, checkpoints: Checkpoints) -> None:
        self._fit(self._frozen_features(inputs), labels)

    def _check_labels(self, labels: np.ndarray) -> None:
        if len(labels) < 2:
            raise ValueError(f"{self.title} needs at least two rows, but X has one sample.")
        if labels.ndim == 2 and not self.takes_multi_label:
            raise ValueError(f"{self.title} needs one label a row, but y is multi-label.")
        if self.needs_labels and len(self.classes_) < 2:
            found = f"only one seen class, {self.classes_[0]}" if len(self.classes_) else "no labelled rows"
            raise ValueError(f"y has {found}. {self.title} needs labelled rows of at least two classes.")

    def _check_columns(self, X: Any, inputs: Inputs, reset: bool) -> None:
        """Note, or compare with the fit's, the number of features and a table's column names."""
        if inputs.ndim == 2 == len(self.input_shape_) + 1:
            validate_data(self, X if hasattr(X, "columns") else inputs, reset=reset, skip_check_array=True)

    def _read(self, X: Any) -> Inputs:
        """Check new inputs against those of the fit, and prepare them in the same way."""
        check_is_fitted(self)
        inputs = check_inputs(X, self.input_shape_)
        self._check_columns(X, inputs, reset=False)
        if tuple(inputs.shape[1:]) != self.input_shape_:
            raise ValueError(f"The model was fitted on rows of shape {self.input_shape_}, but X is {inputs.shape}.")
        return self._frozen_features(inputs)

    def _frozen_features(self, inputs: Inputs, **options: Any) -> Any:
        """What the frozen backbone makes of `inputs`. Without one, they pass unchanged."""
        if self.backbone_ is None or not self.frozen_:
            return inputs
        if self.backbone_ == "pixels":
            return np.asarray(inputs).reshape(len(inputs), -1) / np.float32(255)
        return frozen_features(inputs, self.backbone_, self.device, **options)

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        blank = np.zeros((1, *self.input_shape_), np.uint8)
        with warnings.catch_warnings(action="ignore"):  # of the missing column names
            return self._embed(self._read(blank)).shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    # Files. A module's code cannot be stored without pickle, so only its weights are.

    @classmethod
    def stored_fields(cls) -> list[str]:
        return [*(each.name for each in fields(cls) if each.name != "device"), "discovery", "undeclared"]

    def to_state(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("device", "_metadata_request")}
        if isinstance(self.backbone_, nn.Module):
            state["backbone"], state["backbone_"] = None, to_arrays(self.backbone_.state_dict())
        found = state.pop("discovery_", None)
        state["discovery"] = found and (found.clusters, found.seen_classes)
        declared = {name: state.pop(name, getattr(self, name, None)) for name in self.stored_fields()}
        return declared | {"undeclared": state}  # what scikit-learn or a user's method has set besides

    @classmethod
    def from_state(cls, state: dict[str, Any], backbone: nn.Module | None = None) -> Self:
        model = super().from_state(state)
        model.__dict__.update(model.__dict__.pop("undeclared"), device="auto")
        if found := model.__dict__.pop("discovery"):
            model.discovery_ = Discovery(model, *found)
        if isinstance(weights := model.backbone_, dict):
            if backbone is None:
                raise ValueError("This model's backbone is your own module. Pass one: load_model(path, backbone=...).")
            model.backbone = model.backbone_ = copy.deepcopy(backbone)
            model.backbone.load_state_dict(to_tensors(weights))
        return model


class CodeMethod(Method):
    """A method that gives each item a code: M subcodes of `n_levels_` values. Subclasses write `_score_tables`.

    Parameters
    ----------
    bits
        The length of a code.
    """

    bits: int = 24

    n_levels_: int = learnt()

    collapse_advice: ClassVar[str] = "If the method trains a network, lower learning_rate"

    def score_tables(self, X: Any) -> np.ndarray:
        """(N, M, K) float32. As a query, row n scores a stored code c with the sum over m of table[n, m, c[m]]."""
        return self._score_tables(self._read(X))

    def encode(self, X: Any) -> np.ndarray:
        """(N, M) uint8 subcodes."""
        return self._encode(self._read(X))

    def build_index(self, X: Any, paths: Any = None) -> Index:
        """A searchable index of X's packed codes. Image files bring their own `paths`."""
        return Index(self, X, paths=paths)

    def _score_tables(self, inputs: Any) -> np.ndarray:
        raise NotImplementedError

    def _encode(self, inputs: Any) -> np.ndarray:
        return self._score_tables(inputs).argmax(2).astype(np.uint8)

    def _check_result(self, inputs: Inputs) -> None:
        sample = inputs[np.random.default_rng(0).permutation(len(inputs))[:128]]
        with warnings.catch_warnings(action="ignore"):  # of the missing column names
            codes = self.encode(sample)
        if (codes == codes[0]).all():
            collapse = f"{self.title} has collapsed: it gives the same code to all of {len(codes)} rows tried"
            warnings.warn(f"{collapse}. {self.collapse_advice}.", stacklevel=3)
