"""One estimator a method. `METHODS` maps their names to their classes."""

from combemb_lib.baselines.codes.cluster_id import ClusterId
from combemb_lib.baselines.codes.gpq import GPQ
from combemb_lib.baselines.codes.itq import ITQ
from combemb_lib.baselines.codes.kmeans_labels import KMeansLabels
from combemb_lib.baselines.codes.opq import OPQ
from combemb_lib.baselines.codes.pq import PQ
from combemb_lib.baselines.discovery.dtc import DTC
from combemb_lib.baselines.discovery.dualrank import DualRank
from combemb_lib.baselines.discovery.gcd import GCD
from combemb_lib.baselines.discovery.kmeans import KMeans, SemiSupervisedKMeans
from combemb_lib.baselines.discovery.ncl import NCL
from combemb_lib.baselines.discovery.orca import ORCA
from combemb_lib.baselines.discovery.rankstats import RankStats
from combemb_lib.baselines.discovery.simgcd import SimGCD
from combemb_lib.combemb.estimator import CombEmb
from combemb_lib.combemb.head import CombinatorialMethod
from combemb_lib.framework.base import METHODS, CodeMethod, Method, load_index, load_model
from combemb_lib.framework.neural import NeuralMethod
from combemb_lib.plus.estimator import CombEmbPlus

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
