"""The paper, in reading order: `metaclasses`, `head`, `losses`, `estimator`."""

from combemb_lib.combemb.metaclasses import clustered_sets, code_shape, random_sets

__all__ = ["clustered_sets", "code_shape", "random_sets"]
