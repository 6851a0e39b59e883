"""CombEmb: few-byte codes under which classes that nobody labelled can be searched and discovered."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from combemb_lib.combemb import losses
    from combemb_lib.datasets import load_dataset, open_set_split
    from combemb_lib.methods import CombEmb, CombEmbPlus, load_index, load_model

__all__ = ["CombEmb", "CombEmbPlus", "load_dataset", "load_index", "load_model", "losses", "open_set_split"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command and the metrics start without torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "losses":
        return import_module(f"{__name__}.combemb.losses")
    package = "datasets" if name in ("load_dataset", "open_set_split") else "methods"
    return getattr(import_module(f"{__name__}.{package}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
