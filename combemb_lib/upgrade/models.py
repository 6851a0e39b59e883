"""Models of format 1, which held `backbone="auto"` unresolved and declared no fields."""

from typing import Any

from combemb_lib.baselines.codes.pq import PQ
from combemb_lib.combemb import CombEmb
from combemb_lib.framework.neural import NeuralMethod
from combemb_lib.plus import CombEmbPlus
from combemb_lib.storage import STORABLE, stored_class
from combemb_lib.upgrade.plus import upgrade_plus

_NAMES = {
    "Chance": "chance",
    "ClusterId": "cluster-id",
    "CombEmb": "combemb",
    "CombEmbPlus": "combemb+",
    "KMeans": "kmeans",
    "KMeansLabels": "kmeans-labels",
    "SemiSupervisedKMeans": "ss-kmeans",
    "Uncompressed": "features",
    **{name: name.lower() for name in ("GPQ", "ITQ", "OPQ", "PQ", "DTC", "DualRank", "GCD", "NCL", "ORCA")},
    **{name: name.lower() for name in ("RankStats", "SimGCD")},
}
_BUILT_IN = ("adapter", "small", "vgg", "alexnet", "resnet18", "cifar-resnet18")


def upgrade_model(class_name: str, state: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    own_classes = {each.__name__: name for name, each in STORABLE.items()}
    name = _NAMES.get(class_name) or own_classes.get(class_name, class_name)
    method = stored_class(name)
    state = {"discovery": None} | state | _backbone(state)
    del state["device"]
    if len(state["input_shape_"]) == 1:
        state["n_features_in_"] = state["input_shape_"][0]
    if issubclass(method, NeuralMethod):
        state = {"scaler_": None, "simclr_batch_size": 512, "frozen_views": 1} | state
        state["pretrained"] |= state["frozen_"]  # a frozen backbone always had its published weights
    if issubclass(method, CombEmb):
        state.setdefault("class_embeddings_", None)
    if issubclass(method, CombEmbPlus):
        state = upgrade_plus(state)
    if issubclass(method, PQ):
        state["n_subvectors_"] = state.pop("n_pieces_")

    if class_name not in _NAMES:  # a user's method need not set all that its base learns
        state = {name: getattr(method, name, None) for name in method.stored_fields() if name.endswith("_")} | state
    extra = state.keys() - method.stored_fields()
    undeclared = {key: state.pop(key) for key in extra if key == "n_features_in_" or class_name not in _NAMES}
    return name, state | {"undeclared": undeclared}


def _backbone(state: dict[str, Any]) -> dict[str, Any]:
    """What the backbone was then. A method with a network reads feature vectors if its backbone was frozen."""
    backbone, shape, has_network = state["backbone"], state["input_shape_"], "network_" in state
    if backbone == "auto" and len(shape) == 1:
        return {"backbone_": "adapter" if has_network else None, "frozen_": False}
    frozen = not has_network or backbone == "pixels" or state["frozen"]
    if backbone == "auto":
        small = "pixels" if frozen else "small"
        backbone = "vit_small_patch14_dinov2.lvd142m" if max(shape[:2]) > 64 else small
    if frozen is None:
        frozen = isinstance(backbone, str) and backbone.partition("@")[0] not in _BUILT_IN
    return {"backbone_": backbone, "frozen_": bool(frozen)}
