"""The comparison of discovery methods."""

from collections.abc import Sequence
from typing import Any

from combemb_lib.experiments.config import Config, grid
from combemb_lib.experiments.discovery_recipes import CANDIDATES
from combemb_lib.methods import METHODS

_REFINED: dict[str, Any] = {"method": "ss-kmeans", "settings": {"refine": True}}
_ROWS: dict[str, dict[str, Any]] = {  # a row's label -> how its Config differs from CombEmb's
    "k-means": {"method": "kmeans"},
    "Semi-supervised k-means": {"method": "ss-kmeans"},
    "Refined k-means": _REFINED,
    "Refined k-means, count estimated": _REFINED | {"count_given": False},
    **{METHODS[name].__name__: {"method": name} for name in CANDIDATES},
    "CombEmb": {"method": "combemb"},
    "CombEmb, count estimated": {"method": "combemb", "count_given": False},
    "CombEmbPlus": {"method": "combemb+"},
    "CombEmbPlus, count estimated": {"method": "combemb+", "count_given": False},
}
DISCOVERY_ROWS = {label: {"task": "discovery", **row} for label, row in _ROWS.items()}


def comparison(config: Config, methods: Sequence[str], baseline_steps: int, splits: Sequence[Any]) -> list[Config]:
    """The three k-means controls and `methods`. `baseline_steps`, unless 0, shortens quick runs without a preset."""
    controls = [config.replace(label=label, **DISCOVERY_ROWS[label]) for label in list(DISCOVERY_ROWS)[:3]]
    shortens = baseline_steps and config.profile == "quick" and not config.preset and "steps" not in config.settings
    short = {"steps": baseline_steps} if shortens else {}
    trained = [config.replace(method=name, settings=short if name in CANDIDATES else {}) for name in methods]
    return [each for row in controls + trained for each in grid(row, split=splits)]
