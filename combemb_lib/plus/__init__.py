"""CombEmbPlus, this kit's extension of the paper's codes."""

from combemb_lib.plus.estimator import CombEmbPlus
from combemb_lib.plus.teacher import Teacher

__all__ = ["CombEmbPlus", "Teacher"]
