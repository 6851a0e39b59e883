"""The discovery baselines' settings: as their authors published them, and the candidates for our short schedule."""

from typing import Any

Settings = dict[str, Any]

_SGD: Settings = {"optimiser": "sgd", "learning_rate": 0.1}
_ADAMW: Settings = {"optimiser": "adamw", "learning_rate": 3e-3}
_SLOW_ADAMW: Settings = _ADAMW | {"learning_rate": 1.5e-3}
_HARD_RANKS: Settings = {"top_k": 5, "soft_targets": False}

# Four candidates a method, of which the first keeps the published CIFAR-10 values. The winners are the defaults.
CANDIDATES: dict[str, list[Settings]] = {
    "dtc": [
        _SGD | {"learning_rate": 0.05, "pca_start": False, "divergence_weight": 1.0},
        _SGD | {"pca_start": True, "divergence_weight": 1.0},
        _SGD | {"pca_start": True, "divergence_weight": 10.0},
        _ADAMW | {"learning_rate": 2e-4, "pca_start": True, "divergence_weight": 1.0},
    ],
    "rankstats": [
        _SGD | _HARD_RANKS,
        _SLOW_ADAMW | _HARD_RANKS,
        _SLOW_ADAMW | {"top_k": 5, "soft_targets": True},
        _SLOW_ADAMW | {"top_k": 2, "soft_targets": False},
    ],
    "ncl": [_SGD | {"pair_threshold": 0.95}, *(_SLOW_ADAMW | {"pair_threshold": each} for each in (0.95, 0.9, 0.8))],
    "dualrank": [
        _SGD | _HARD_RANKS | {"local_top_k": 5},
        _SLOW_ADAMW | _HARD_RANKS | {"local_top_k": 5},
        _SLOW_ADAMW | {"top_k": 5, "soft_targets": True, "local_top_k": 30},
        _SLOW_ADAMW | {"top_k": 2, "soft_targets": False, "local_top_k": 2},
    ],
    "orca": [rule | {"balance_weight": weight} for weight in (1.0, 3.0) for rule in (_SGD, _ADAMW)],
    "gcd": [rule | {"temperature": temperature} for temperature in (1.0, 0.3) for rule in (_SGD, _ADAMW)],
    "simgcd": [rule | {"balance_weight": weight} for weight in (1.0, 4.0) for rule in (_SGD, _ADAMW)],
}

_TWO_HEADS: Settings = {"consistency_weight": 5.0, "ramp_share": 0.25}
_PUBLISHED: dict[str, Settings] = {
    "dtc": {"epochs": 100, "supervised_share": 1.0},
    "rankstats": _TWO_HEADS,
    "ncl": _TWO_HEADS | {"queue_size": 2000},
    "dualrank": _TWO_HEADS | {"queue_size": 2048},
    "orca": {"batch_size": 512},
    "gcd": {"projector_width": 2048, "output_width": 65536},
    "simgcd": {"projector_width": 2048},
}
_MANY_CLASSES: dict[str, Settings] = {
    "dtc": {"warm_up_share": 0.3, "weight_decay": 1e-5, "target_updates": 10},
    **dict.fromkeys(("rankstats", "ncl", "dualrank"), {"consistency_weight": 50.0, "ramp_share": 0.75}),
    "simgcd": {"balance_weight": 4.0},
}


def published_settings(method: str, preset: str) -> Settings:
    """The authors' recipe for the data of a preset: CIFAR-10's, or else CIFAR-100's. Empty for any other method."""
    if method not in _PUBLISHED:
        return {}
    settings = {"epochs": 200, "batch_size": 128} | CANDIDATES[method][0] | _PUBLISHED[method]
    if not preset.endswith("cifar10"):
        settings |= _MANY_CLASSES.get(method, {})
    if method == "simgcd" and preset.endswith("cub"):
        settings["balance_weight"] = 2.0
    return settings
