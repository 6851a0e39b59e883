"""Runs summarised as mean, deviation and count: on screen, as a DataFrame, and as CSV and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from combemb_lib.checks import did_you_mean
from combemb_lib.storage import StrPath, atomic_path

NEVER_AVERAGED = ("task", "dataset", "method", "bits", "profile", "preset", "protocol", "count_given", "overrides")
TITLES = {
    "map": "mAP",
    "seen_map": "seen-class mAP",
    "precision_at_100": "Precision@100",
    "nmi": "NMI",
    "ari": "ARI",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "cub": "CUB-200",
    "nus-wide": "NUS-WIDE",
    "tiny-imagenet": "Tiny-ImageNet",
    "cifar10-features": "CIFAR-10 features",
    "cifar100-features": "CIFAR-100 features",
    "cub100-features": "CUB-100 features",
}
_LATEX = {symbol: "\\" + symbol for symbol in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, [ and * would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
    "→": r"$\rightarrow$",
}


def heading(column: str, value: Any) -> str:
    """How a table or figure prints one value of a column, such as "24 bits"."""
    if column == "bits":
        return "no codes" if pd.isna(value) else f"{int(value)} bits"
    if column == "count_given":
        return "true count" if value else "estimated count"
    if column in ("dataset", "score"):
        return TITLES.get(value, value)
    return value if isinstance(value, str) else f"{column} {value}"


@dataclass(repr=False)
class Table:
    """`frame` has a line a cell: its row and column, `method`, `score`, `mean`, `std`, `count`, `source` and `text`."""

    frame: pd.DataFrame
    rows: list[str]
    columns: list[str]
    caption: str

    def cells(self) -> pd.DataFrame:
        """`frame` with each cell's printed `row` (a text) and `column` (a tuple of texts)."""
        lines = self.frame.to_dict("records")
        marks = {"measured": "", "reported": " (reported)"}
        return self.frame.assign(
            row=[", ".join(heading(name, line[name]) for name in self.rows) + marks[line["source"]] for line in lines],
            column=[tuple(heading(name, line[name]) for name in self.columns) for line in lines],
        )

    def wide(self) -> pd.DataFrame:
        """The table as it is printed."""
        cells = self.cells()
        in_order = cells.sort_values(self.columns, key=_as_met_or_by_size, kind="stable")["column"].unique()
        texts = cells.set_index(["row", "column"])["text"].to_dict()
        rows = list(cells["row"].unique())
        body = [[texts.get((row, column), "") for column in in_order] for row in rows]
        return pd.DataFrame(body, rows, pd.MultiIndex.from_tuples(in_order))

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package, with a rule between measured and reported rows."""
        wide = self.wide()
        lines = [f"% {_latex(self.caption)}", rf"\begin{{tabular}}{{l{'c' * wide.shape[1]}}}", r"\toprule"]
        for depth in range(1, len(self.columns) + 1):
            spans = pd.Series([column[:depth] for column in wide.columns]).value_counts(sort=False)
            titles = [rf"\multicolumn{{{span}}}{{c}}{{{_latex(column[-1])}}}" for column, span in spans.items()]
            lines.append(" & ".join(["", *titles]) + r" \\")
        for _, block in self.cells().groupby("source"):
            lines.append(r"\midrule")
            lines += [" & ".join(map(_latex, [row, *wide.loc[row]])) + r" \\" for row in block["row"].unique()]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def save(self, path: StrPath) -> Self:
        """Write `path`.csv (numbers, a line a cell) and `path`.tex. Returns the table."""
        as_csv = self.frame.round(4).map(_never_a_formula).to_csv(index=False, lineterminator="\n")
        for suffix, content in ("csv", as_csv.encode("utf-8-sig")), ("tex", self.to_latex().encode()):
            with atomic_path(f"{path}.{suffix}") as scratch:
                scratch.write_bytes(content)
        return self

    def __repr__(self) -> str:
        return f"{self.wide().to_string()}\n{self.caption}"

    def _repr_html_(self) -> str:
        styled = self.wide().style.set_uuid("scores").set_caption(self.caption.replace("<", "&lt;"))
        styled = styled.format(escape="html").format_index(escape="html").format_index(escape="html", axis=1)
        return styled.set_table_attributes('class="tex2jax_ignore mathjax_ignore"').to_html().replace("$", "<i></i>$")


def table(
    runs: pd.DataFrame,
    score: str | Sequence[str] = "map",
    rows: str | Sequence[str] = "label",
    columns: str | Sequence[str] = ("dataset", "bits"),
    reported: pd.DataFrame | None = None,
) -> Table:
    """Average `runs` over splits and seeds. Failed runs are left out, as the counts show.

    A method without codes is repeated under each bit length. `reported` adds the supplement's rows, marked as such.
    """
    scores, rows, columns = ([names] if isinstance(names, str) else list(names) for names in (score, rows, columns))
    if "error" in runs:
        runs = runs[runs["error"].isna()]
    if runs.empty:
        raise ValueError("There is no finished run to put in a table.")
    for name in scores + rows + columns:
        if name not in runs:
            raise ValueError(f"The runs have no column {name!r}. {did_you_mean(name, list(runs))}")
    if "bits" in columns:
        runs = _under_every_bit_length(runs)
    _refuse_mixed_cells(runs, rows + columns)

    keys = list(dict.fromkeys([*rows, *columns, *runs.columns.intersection(["method"])]))
    values = runs[keys + scores].melt(keys, scores, "score").dropna(subset="value")
    cells = values.groupby([*keys, "score"], sort=False, dropna=False)["value"].agg(["mean", "std", "count"])
    cells = cells.reset_index().assign(source="measured")
    cells["text"] = [_cell_text(*numbers) for numbers in cells[["mean", "std", "count"]].itertuples(index=False)]
    profiles = f", {' and '.join(runs['profile'].unique())} profile" if "profile" in runs else ""
    caption = f"{', '.join(heading('score', name) for name in scores)}: mean ± standard deviation (runs){profiles}."
    if reported is not None:
        extra = reported[reported["score"].isin(scores)].assign(source="reported")
        cells = pd.concat([cells.astype({"count": "Int64"}), extra.filter(items=cells.columns)], ignore_index=True)
        caption += " Reported rows are the supplement's, on CIFAR-10 images with the modified VGG."
    return Table(cells, rows, [*columns, "score"] if len(scores) > 1 or not columns else columns, caption)


def _under_every_bit_length(runs: pd.DataFrame) -> pd.DataFrame:
    datasets = runs.get("dataset", pd.Series("", runs.index))
    lengths = runs["bits"].groupby(datasets.to_numpy()).agg(lambda bits: [*bits.dropna().unique()] or [pd.NA])
    spread = [lengths[name] if pd.isna(bits) else [bits] for name, bits in zip(datasets, runs["bits"], strict=True)]
    return runs.assign(bits=spread).explode("bits").astype({"bits": "Int64"})


def _refuse_mixed_cells(runs: pd.DataFrame, keys: list[str]) -> None:
    for name in NEVER_AVERAGED:
        if name in runs and name not in keys and runs.groupby(keys, dropna=False)[name].nunique(False).max() > 1:
            raise ValueError(
                f"One cell would average runs that differ in {name!r}. "
                f"Add {name!r} to rows or columns, select some of the runs, or give each Config its own label."
            )


def _cell_text(mean: float, std: float, count: int) -> str:
    return f"{mean:.3f} ± {std:.3f} ({count})" if count > 1 else f"{mean:.3f} (1)"


def _as_met_or_by_size(values: pd.Series) -> pd.Series:
    return values if pd.api.types.is_numeric_dtype(values) else pd.Series(values.factorize()[0], values.index)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))


def _never_a_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value
