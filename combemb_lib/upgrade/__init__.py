"""Files of earlier formats, turned into the present one as they are read. Nothing else knows of old formats."""

from typing import Any

from combemb_lib.upgrade.clusters import upgrade_clusters
from combemb_lib.upgrade.models import upgrade_model

_UNCHANGED = {"Index": "index", "Metric": "metric", "Rescaling": "rescaling"}


def from_format_1(class_name: str, state: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The stored name and fields of an object that format 1 held as its class's name and all its attributes."""
    if class_name in _UNCHANGED:
        return _UNCHANGED[class_name], state
    if class_name == "Clusters":
        return "clusters", upgrade_clusters(state)
    return upgrade_model(class_name, state)
