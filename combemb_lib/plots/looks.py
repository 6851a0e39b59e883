"""Each method's colour, marker and line, which stay the same from figure to figure."""

from itertools import cycle
from typing import Any

import pandas as pd

from combemb_lib.plots.style import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION

Look = tuple[str, str, str]  # colour, marker, line

BUILT_IN: dict[str, Look] = {
    "combemb": (VERMILION, "o", "-"),
    "combemb+": (BLACK, "*", "-"),
    "gpq": (BLUE, "s", "--"),
    "kmeans-labels": (GREEN, "^", "-."),
    "pq": (ORANGE, "D", ":"),
    "opq": (ORANGE, "P", "--"),
    "itq": (SKY, "v", ":"),
    "cluster-id": (PURPLE, "X", "-."),
    "chance": (GREY, "", ":"),
    "features": (GREY, "x", "--"),
    "dtc": (SKY, "v", ":"),
    "rankstats": (GREEN, "^", "-."),
    "ncl": (PURPLE, "<", "--"),
    "dualrank": (GREEN, ">", ":"),
    "orca": (ORANGE, "D", "--"),
    "gcd": (BLUE, "s", "--"),
    "simgcd": (BLUE, "P", "-."),
    "kmeans": (GREY, "x", ":"),
    "ss-kmeans": (PURPLE, "X", "-."),
}
# Neither list shares a colour with the built-in methods.
_OWN: list[Look] = [("#5D2A9E", "p", "-"), ("#117733", "h", "-"), ("#882255", "d", "-"), ("#0B3C5D", "H", "-")]
_VARIANTS: list[Look] = [
    ("#999933", ">", "--"),
    ("#44AA99", "<", "-."),
    ("#8C510A", "+", ":"),
    ("#AA4499", "1", "--"),
    ("#6699CC", "2", "-."),
]


def row_styles(runs: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Keywords for `ax.plot`, by label. A user's methods, and a method's further variants, get looks of their own."""
    own, variants, styles, met = cycle(_OWN), cycle(_VARIANTS), {}, set()
    for label, method in runs.drop_duplicates("label")[["label", "method"]].itertuples(index=False):
        is_own = method not in BUILT_IN
        colour, marker, line = next(own) if is_own else next(variants) if method in met else BUILT_IN[method]
        on_top = 5 if is_own else 4 if method.startswith("combemb") else 3
        styles[label] = {"color": colour, "marker": marker, "linestyle": line, "zorder": on_top}
        met.add(method)
    return styles


def method_colours(methods: pd.Series) -> list[str]:
    """A colour for each entry, for figures that name their rows. An entry without a method is grey."""
    distinct = methods.dropna().unique()
    styles = row_styles(pd.DataFrame({"label": distinct, "method": distinct}))
    return [styles[method]["color"] if method in styles else GREY for method in methods]
