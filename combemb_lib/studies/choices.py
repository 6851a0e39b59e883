"""What the research notebooks' parameters `published`, `all_splits` and `n_splits` ask for."""

from collections.abc import Sequence
from typing import Any

from combemb_lib.checks import check_number
from combemb_lib.experiments.config import MOST_SPLITS


def wanted_sources(published: Sequence[str], dataset: object) -> list[str]:
    """The published results to redraw. "auto" is all beside the lessons' own data, and none beside any other."""
    if list(published) != ["auto"]:
        return list(published)
    return ["all" if isinstance(dataset, str) and dataset == "groceries" else "none"]


def wanted_splits(split: Any, all_splits: bool = False, n_splits: int = 0) -> list[Any]:
    """The first `n_splits` splits if that is set, else the three reported ones if `all_splits`, else `split` alone."""
    check_number("n_splits", n_splits, 0, MOST_SPLITS, whole=True)
    count = n_splits or 3 * all_splits
    return list(range(count)) if count else [split]
