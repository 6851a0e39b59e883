"""What `discover` left in a model of format 1."""

from typing import Any


def upgrade_clusters(state: dict[str, Any]) -> dict[str, Any]:
    return state
