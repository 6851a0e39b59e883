"""Is a difference real? Paired differences from a baseline, with confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats

from combemb_lib.checks import check_number, did_you_mean
from combemb_lib.experiments.origins import provenance
from combemb_lib.experiments.rows import MethodName, row_label
from combemb_lib.experiments.tables import (
    Table,
    as_names,
    finished,
    refuse_mixed,
    score_titles,
    table,
    under_every_bit_length,
)

_SAME_IN_A_PAIR = ("task", "dataset", "protocol", "bits", "split", "seed")


@dataclass(repr=False)
class Comparison(Table):
    """A `Table` of differences. Its `frame` also has each interval's `low` and `high` ends, and the pairs `won`.

    `pairs` has a line for each pair of runs and score, with its `difference`.
    """

    baseline: str = ""
    level: float = 0.95
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)

    _bold_means = "A gain whose interval excludes zero is in bold."

    def verdicts(self) -> list[str]:
        """A sentence for each row, which claims a difference only where an interval excludes zero."""
        sentences = []
        for row, cells in self.cells().groupby("row", sort=False):
            beats, trails, evidence = (cells["low"] > 0).sum(), (cells["high"] < 0).sum(), _evidence(cells)
            if cells["low"].isna().all():
                finding = f"has no interval against {self.baseline}, for want of runs"
            elif not beats and not trails:
                finding = f"cannot be told from {self.baseline}"
            elif len(cells) == 1:
                finding = f"{'beats' if beats else 'trails'} {self.baseline}"
            else:
                finding = f"beats {self.baseline} in {beats} of {len(cells)} columns and trails in {trails}"
            sentences.append(f"{row} {finding} ({evidence}).")
        return sentences

    def _is_best(self) -> pd.Series:
        return self.frame["low"] > 0


def compare(
    runs: pd.DataFrame,
    baseline: MethodName = "combemb",
    score: str | Sequence[str] = "map",
    columns: str | Sequence[str] = ("dataset", "bits"),
    level: float = 0.95,
) -> Comparison:
    """Each row's score less the baseline's on the same data, bits, split and seed. Unpaired runs are left out.

    baseline: a label of `runs`, or a method's name.
    The interval is Student's t over the splits' mean differences, since seeds on one split share its novel classes.
    With a single split it is over the seeds, and speaks for that split alone. A single pair has none.
    """
    check_number("level", level, 0.5, 0.9999)
    scores, columns = as_names(score), as_names(columns)
    runs = finished(runs, ["label", "split", *scores, *columns])
    if "bits" in runs:
        runs = under_every_bit_length(runs)
    refuse_mixed(runs, ["label", *columns])
    label, keys = _baseline_label(runs, baseline), [name for name in runs if name in (*_SAME_IN_A_PAIR, *columns)]
    runs = runs.drop_duplicates(["label", *keys])  # a run that was listed twice is no further evidence
    is_baseline = runs["label"] == label
    paired = runs[~is_baseline].merge(runs.loc[is_baseline, keys + scores], on=keys, suffixes=("", " of baseline"))
    if paired.empty:
        raise ValueError(f"No other row was run on the same data, bits, split and seed as {label}.")
    for name in scores:
        paired[name] -= paired[f"{name} of baseline"]

    cell_keys, means = ["label", *columns, "score"], table(paired, scores, columns=columns)
    pairs = paired.melt(["label", *keys], scores, "score", "difference").dropna(subset="difference")
    by_cell = pairs.groupby(cell_keys, dropna=False)[["split", "difference"]]
    intervals = by_cell.apply(_interval, level).reset_index().astype({"won": int})
    cells = means.frame[cell_keys].merge(intervals).join(means.frame.drop(columns=[*cell_keys, "mean"]))
    cells["text"] = [_cell_text(*numbers) for numbers in cells[["mean", "low", "high", "count"]].to_numpy(float)]
    summary = f"{score_titles(scores)}: mean difference from {label} and its {100 * level:g}% interval (runs)."
    pairing = "Runs are paired by split and seed; an interval is over the splits, or the seeds of a single split."
    note = f"{pairing} {provenance(pd.concat([paired, runs[is_baseline].merge(paired[keys].drop_duplicates())]))}"
    return Comparison(cells, means.rows, means.columns, summary, note, label, level, pairs)


def _baseline_label(runs: pd.DataFrame, baseline: MethodName) -> str:
    labels = list(runs["label"].unique())
    if baseline in labels:
        return str(baseline)
    of_method = runs["label"][runs["method"] == baseline].unique() if "method" in runs else []
    label = of_method[0] if len(of_method) == 1 else _label_or_name(baseline)
    if label not in labels:
        raise ValueError(f"The runs have no row {label!r} to compare with. {did_you_mean(label, labels)}")
    return label


def _label_or_name(baseline: MethodName) -> str:
    try:
        return row_label(baseline)
    except ValueError:
        return str(baseline)


def _interval(pairs: pd.DataFrame, level: float) -> pd.Series:
    """The mean, with each split counting once, and its interval."""
    by_split = pairs.groupby("split", sort=False)["difference"].mean()
    units = by_split if len(by_split) > 1 else pairs["difference"]
    margin = stats.t.ppf((1 + level) / 2, len(units) - 1) * units.sem() if len(units) > 1 else np.nan
    won = (pairs["difference"] > 0).sum()
    return pd.Series({"mean": units.mean(), "low": units.mean() - margin, "high": units.mean() + margin, "won": won})


def _evidence(cells: pd.DataFrame) -> str:
    span = " to ".join(dict.fromkeys(f"{mean:+.3f}" for mean in (cells["mean"].min(), cells["mean"].max())))
    return f"{span}; ahead in {cells['won'].sum()} of {cells['count'].sum()} pairs"


def _cell_text(mean: float, low: float, high: float, count: float) -> str:
    interval = "" if np.isnan(low) else f" [{low:+.3f}, {high:+.3f}]"
    return f"{mean:+.3f}{interval} ({count:.0f})".replace("-", "−")
