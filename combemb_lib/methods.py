"""Every method, which `METHODS` maps by name; the base classes for writing one; and reading one from its file."""

from typing import Any

from torch import nn

from combemb_lib import storage
from combemb_lib.baselines.codes.cluster_id import ClusterId
from combemb_lib.baselines.codes.gpq import GPQ
from combemb_lib.baselines.codes.itq import ITQ
from combemb_lib.baselines.codes.kmeans_labels import KMeansLabels
from combemb_lib.baselines.codes.opq import OPQ
from combemb_lib.baselines.codes.pq import PQ
from combemb_lib.baselines.controls import Chance, Uncompressed
from combemb_lib.baselines.discovery.dtc import DTC
from combemb_lib.baselines.discovery.dualrank import DualRank
from combemb_lib.baselines.discovery.gcd import GCD
from combemb_lib.baselines.discovery.kmeans import KMeans, SemiSupervisedKMeans
from combemb_lib.baselines.discovery.ncl import NCL
from combemb_lib.baselines.discovery.orca import ORCA
from combemb_lib.baselines.discovery.rankstats import RankStats
from combemb_lib.baselines.discovery.simgcd import SimGCD
from combemb_lib.combemb.combinatorial import CombinatorialMethod
from combemb_lib.combemb.estimator import CombEmb
from combemb_lib.framework.base import METHODS, CodeMethod, Method
from combemb_lib.framework.neural import NeuralMethod
from combemb_lib.framework.settings import learnt
from combemb_lib.plus.estimator import CombEmbPlus
from combemb_lib.retrieval import Index
from combemb_lib.storage import StrPath
from combemb_lib.upgrade import from_format_1

__all__ = [
    "DTC",
    "GCD",
    "GPQ",
    "ITQ",
    "METHODS",
    "NCL",
    "OPQ",
    "ORCA",
    "PQ",
    "Chance",
    "ClusterId",
    "CodeMethod",
    "CombEmb",
    "CombEmbPlus",
    "CombinatorialMethod",
    "DualRank",
    "KMeans",
    "KMeansLabels",
    "Method",
    "NeuralMethod",
    "RankStats",
    "SemiSupervisedKMeans",
    "SimGCD",
    "Uncompressed",
    "learnt",
    "load_index",
    "load_model",
]


def load_model(path: StrPath, backbone: nn.Module | None = None) -> Method:
    """Read a model that `save` wrote. If its backbone was a module, pass one of the same class to take the weights."""
    return _load(path, "model", backbone)


def load_index(path: StrPath, backbone: nn.Module | None = None) -> Index:
    """Read an index, with the model inside it. `backbone` is as in `load_model`."""
    return _load(path, "index", backbone)


def _load(path: StrPath, kind: str, backbone: nn.Module | None) -> Any:
    def restore(name: str, state: dict[str, Any], version: int) -> Any:
        if version == 1:
            name, state = from_format_1(name, state)
        stored = storage.stored_class(name)
        return stored.from_state(state, backbone) if issubclass(stored, Method) else stored.from_state(state)

    return storage.load(path, kind, restore)
