"""One estimator a method. `METHODS` maps their names to their classes."""

from combemb_lib.methods.base import METHODS, CodeMethod, Method, load_index, load_model
from combemb_lib.methods.cluster_id import ClusterId
from combemb_lib.methods.combemb import CombEmb
from combemb_lib.methods.combemb_plus import CombEmbPlus
from combemb_lib.methods.combinatorial import CombinatorialMethod
from combemb_lib.methods.dtc import DTC
from combemb_lib.methods.dualrank import DualRank
from combemb_lib.methods.gcd import GCD
from combemb_lib.methods.gpq import GPQ
from combemb_lib.methods.itq import ITQ
from combemb_lib.methods.kmeans import KMeans, SemiSupervisedKMeans
from combemb_lib.methods.kmeans_labels import KMeansLabels
from combemb_lib.methods.ncl import NCL
from combemb_lib.methods.neural import NeuralMethod
from combemb_lib.methods.opq import OPQ
from combemb_lib.methods.orca import ORCA
from combemb_lib.methods.pq import PQ
from combemb_lib.methods.rankstats import RankStats
from combemb_lib.methods.simgcd import SimGCD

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
    "load_index",
    "load_model",
]
