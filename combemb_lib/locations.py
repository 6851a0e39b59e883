"""Where the kit keeps downloads and caches, and where it finds its notebooks and measured results."""

import os
from pathlib import Path

from platformdirs import user_cache_path

_BUNDLED = Path(__file__).resolve().parent / "bundled"  # exists only in an installed wheel
CHECKOUT = None if _BUNDLED.is_dir() else _BUNDLED.parents[1]

NOTEBOOKS = CHECKOUT / "notebooks" if CHECKOUT else _BUNDLED / "notebooks"
RESULTS = CHECKOUT / "data" / "results" if CHECKOUT else _BUNDLED / "results"


def data_dir() -> Path:
    """The folder of downloads and caches: `$COMBEMB_DATA`, else a checkout's `data/`, else the user's cache."""
    default = CHECKOUT / "data" if CHECKOUT else user_cache_path("combemb")
    return Path(os.environ.get("COMBEMB_DATA") or default).expanduser().resolve()
