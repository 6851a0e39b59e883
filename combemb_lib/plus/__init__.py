"""CombEmbPlus, this kit's extension of the paper's codes, in reading order: teacher, estimator, coder, quantiser."""

from combemb_lib.plus.estimator import CombEmbPlus
from combemb_lib.plus.quantiser import learn_codebooks, quantise
from combemb_lib.plus.teacher import cluster_several_ways

__all__ = ["CombEmbPlus", "cluster_several_ways", "learn_codebooks", "quantise"]
