"""What `discover` left in a model of format 1."""

from typing import Any

import numpy as np


def upgrade_clusters(state: dict[str, Any]) -> dict[str, Any]:
    """It assigns later rows as before. Its extents were never measured, so it has no strays and cannot classify."""
    return state | {"extents": None, "strays": np.zeros(0, np.int64)}
