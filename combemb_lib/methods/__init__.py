"""One estimator a method. `METHODS` maps their names to their classes."""

from combemb_lib.methods.base import METHODS, CodeMethod, Method, load_index, load_model
from combemb_lib.methods.cluster_id import ClusterId
from combemb_lib.methods.combemb import CombEmb
from combemb_lib.methods.combinatorial import CombinatorialMethod
from combemb_lib.methods.gpq import GPQ
from combemb_lib.methods.itq import ITQ
from combemb_lib.methods.kmeans_labels import KMeansLabels
from combemb_lib.methods.neural import NeuralMethod
from combemb_lib.methods.opq import OPQ
from combemb_lib.methods.pq import PQ

__all__ = [
    "GPQ",
    "ITQ",
    "METHODS",
    "OPQ",
    "PQ",
    "ClusterId",
    "CodeMethod",
    "CombEmb",
    "CombinatorialMethod",
    "KMeansLabels",
    "Method",
    "NeuralMethod",
    "load_index",
    "load_model",
]
