"""One estimator a method. `METHODS` maps their names to their classes."""

from combemb_lib.methods.base import METHODS, CodeMethod, Method, load_index, load_model
from combemb_lib.methods.combemb import CombEmb
from combemb_lib.methods.combinatorial import CombinatorialMethod
from combemb_lib.methods.neural import NeuralMethod

__all__ = [
    "METHODS",
    "CodeMethod",
    "CombEmb",
    "CombinatorialMethod",
    "Method",
    "NeuralMethod",
    "load_index",
    "load_model",
]
