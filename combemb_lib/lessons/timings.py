"""The speed benchmark as a picture."""

import pandas as pd
from matplotlib.figure import Figure

from combemb_lib.plots.style import GREY, PAGE, PALE, VERMILION, noted, paper_style, plain, subplots


@paper_style()
def plot_timings(timings: pd.DataFrame) -> Figure:
    """Each case of `load_timings` that has a baseline: the two times, on a logarithmic axis, and their ratio."""
    rows = timings.dropna(subset="baseline_ms")
    places = range(len(rows))
    figure, ax = subplots(1, 1, PAGE, 0.7 + 0.3 * len(rows))
    ax.hlines(places, rows["ms"], rows["baseline_ms"], color=PALE)
    ax.plot(rows["baseline_ms"], places, "s", color=GREY, markerfacecolor="white", label="baseline")
    ax.plot(rows["ms"], places, "o", color=VERMILION, label="this kit")
    names = [f"{plain(row.case, 80)}\nagainst {plain(row.baseline)}" for row in rows.itertuples()]
    ax.set_yticks(places, names, linespacing=1)
    ax.set(xscale="log", xlabel="Milliseconds (less is better)", ylim=(len(rows) - 0.5, -0.5))
    ax.secondary_yaxis("right").set_yticks(places, [f"{ratio:.1f}×" for ratio in rows["speed_up"]])
    figure.legend(loc="outside upper right", ncols=2)
    setups = rows[["hardware", "data"]].drop_duplicates().to_numpy()
    return noted(figure, " ".join(f"Measured on {hardware}, with {data}." for hardware, data in setups))
