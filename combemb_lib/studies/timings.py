"""The published results of the speed benchmark (docs/speed.md)."""

import pandas as pd

from combemb_lib.experiments.results import load_arrays
from combemb_lib.locations import RESULTS
from combemb_lib.storage import StrPath

_COLUMNS = ["item", "case", "ms", "tenfold_ms", "baseline", "baseline_ms", "target", "met", "check", "hardware", "data"]


def load_timings(folder: StrPath = RESULTS) -> pd.DataFrame:
    """A row a case. Times are wall-clock milliseconds; `speed_up` is the baseline's time over ours."""
    rows = [
        {"item": item, **result, **row}
        for item, result in load_arrays("speed", folder).items()
        for row in result["rows"]
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).assign(speed_up=lambda frame: frame["baseline_ms"] / frame["ms"])


def timing_table(timings: pd.DataFrame) -> pd.DataFrame:
    """`timings` as text, without the columns that none of these rows use."""
    verdict = timings["met"].map({True: ": met", False: ": missed"}).fillna("")
    columns = {
        "Work": timings["case"],
        "Time": timings["ms"].map(_duration),
        "At ten times the size": timings["tenfold_ms"].map(_duration),
        "Baseline": timings["baseline"],
        "Its time": timings["baseline_ms"].map(_duration),
        "Speed-up": timings["speed_up"].map("{:.1f}×".format, na_action="ignore"),
        "Target": [
            target + word if pd.notna(target) else None for target, word in zip(timings["target"], verdict, strict=True)
        ],
        "Check": timings["check"],
    }
    return pd.DataFrame(columns).dropna(axis=1, how="all").astype(object).fillna("").set_index("Work")


def _duration(ms: float) -> str | None:
    return None if pd.isna(ms) else f"{ms:.3g} ms" if ms < 999.5 else f"{ms / 1000:.1f} s"
