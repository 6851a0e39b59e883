"""Runs summarised as mean, deviation and count: on screen, as a DataFrame, and as CSV and LaTeX."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

import pandas as pd

from combemb_lib.checks import check_choice, did_you_mean
from combemb_lib.datasets.sheets import as_text_cell
from combemb_lib.experiments import latex
from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.latex import LatexOptions
from combemb_lib.experiments.origins import listed, provenance, with_provenance
from combemb_lib.storage import StrPath, atomic_path

NEVER_AVERAGED = ("task", "dataset", "method", "bits", "profile", "preset", "protocol", "count_given", "overrides")
NOT_SHARES = ("n_classes", "distinct_codes", "copied_queries", "seconds", "cpu_seconds")  # no per cent, and no best
_NAMES_A_METHOD = ("label", "method", "overrides")
_OLD_NEW = {"all": "All", "seen": "Old", "novel": "New"}
_SAVED_WITH_A_CELL = {"split": "splits", "seed": "seeds"} | {
    name: name for name in ("profile", "preset", "schedule", "overrides", "told_class_count")
}


@dataclass(repr=False)
class Table:
    """`frame` has a line a cell: its row and column, `score`, `mean`, `std`, `count`, `source`, `text` and origin.

    `summary` says what the cells hold, and `note` how the runs were made.
    """

    frame: pd.DataFrame
    rows: list[str]
    columns: list[str]
    summary: str
    note: str = ""

    _bold_means = "The highest mean is in bold."

    @property
    def caption(self) -> str:
        return f"{self.summary} {self.note}".strip()

    def cells(self) -> pd.DataFrame:
        """`frame` with each cell's printed `row` (a text) and `column` (a tuple of texts)."""
        lines = self.frame.to_dict("records")
        marks = {"measured": "", "reported": " (reported)"}
        return self.frame.assign(
            row=[", ".join(heading(name, line[name]) for name in self.rows) + marks[line["source"]] for line in lines],
            column=[tuple(heading(name, line[name]) for name in self.columns) for line in lines],
        )

    def headers(self) -> list[tuple[str, ...]]:
        """The printed columns, from left to right."""
        return list(self.cells().sort_values(self.columns, key=_as_met_or_by_size, kind="stable")["column"].unique())

    def wide(self) -> pd.DataFrame:
        """The table as it is printed."""
        return self._arranged(self.cells())

    def to_latex(self, **options: Unpack[LatexOptions]) -> str:
        """A `tabular` for the booktabs package, with a rule between measured and reported rows.

        bold_best: the highest measured mean among the methods. percent: 83.0 for 0.830.
        old_new: head the discovery accuracies All, Old and New. deviation=False: means alone.
        repeat_counts=False: the usual number of runs stands in the caption alone.
        caption: a whole float with its caption, which also needs graphicx. Otherwise the caption is a comment.
        """
        for name, value in options.items():
            if name not in latex.DEFAULTS:
                raise ValueError(f"There is no LaTeX option {name!r}. {did_you_mean(name, latex.DEFAULTS)}")
            check_choice(name, value, (True, False))
        options, cells, summary = latex.DEFAULTS | options, self.cells(), self.summary
        texts, is_share = cells["text"], ~cells["score"].isin(NOT_SHARES)
        if options["percent"]:
            texts, summary = texts.where(~is_share, texts.map(latex.as_percent)), f"{summary} In per cent."
        if not options["deviation"]:
            texts, summary = texts.str.replace(r" ± \S+", "", regex=True), summary.replace(" ± standard deviation", "")
        if not options["repeat_counts"]:
            usual = int(cells["count"].mode().max())
            texts = texts.str.removesuffix(f" ({usual})")
            others = " unless a number in brackets says otherwise" * bool((cells["count"].dropna() != usual).any())
            summary = summary.replace(" (runs)", f" over {usual} run{'s' * (usual > 1)}{others}")
        is_bold = self._is_best() & is_share & options["bold_best"]
        if is_bold.any():
            summary += f" {self._bold_means}"
        wide = self._arranged(cells.assign(text=list(map(latex.cell, texts, is_bold))))
        if options["old_new"]:
            wide, summary = wide.rename(columns=_old_new), _old_new(summary)
        blocks = [wide.loc[block["row"].unique()] for _, block in cells.groupby("source")]
        return latex.tabular(blocks, f"{summary} {self.note}".strip(), as_float=options["caption"])

    def save(self, path: StrPath, **options: Unpack[LatexOptions]) -> Self:
        """Write `path`.csv (numbers, a line a cell) and `path`.tex, with `to_latex`'s options. Returns the table."""
        guarded = self.frame.round(4).map(lambda value: as_text_cell(value) if isinstance(value, str) else value)
        as_csv = guarded.to_csv(index=False, lineterminator="\n")
        for suffix, content in ("csv", as_csv.encode("utf-8-sig")), ("tex", self.to_latex(**options).encode()):
            with atomic_path(f"{path}.{suffix}") as scratch:
                scratch.write_bytes(content)
        return self

    def __repr__(self) -> str:
        return f"{self.wide().to_string()}\n{self.caption}"

    def _repr_html_(self) -> str:
        return as_html(self.wide(), self.caption, wrap=False)

    def _arranged(self, cells: pd.DataFrame) -> pd.DataFrame:
        in_order = self.headers()
        texts = dict(zip(zip(cells["row"], cells["column"], strict=True), cells["text"], strict=True))
        rows = list(cells["row"].unique())
        body = [[texts.get((row, column), "") for column in in_order] for row in rows]
        header = pd.MultiIndex.from_tuples(in_order)
        return pd.DataFrame(body, rows, header if header.nlevels > 1 else header.get_level_values(0))

    def _is_best(self) -> pd.Series:
        """Whether each cell, as printed, is the highest of the measured ones that differ from it in method alone."""
        contest = [name for name in dict.fromkeys([*self.rows, *self.columns, "score"]) if name not in _NAMES_A_METHOD]
        if len(contest) == len({*self.rows, *self.columns, "score"}):
            contest = [name for name in contest if name not in self.rows]
        means = self.frame["mean"].map(lambda mean: float(f"{mean:.3f}")).where(self.frame["source"] == "measured")
        return means == means.groupby([self.frame[name] for name in contest], dropna=False).transform("max")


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
    scores, rows, columns = map(as_names, (score, rows, columns))
    runs = finished(runs, scores + rows + columns)
    if "bits" in columns:
        runs = under_every_bit_length(runs)
    refuse_mixed(runs, rows + columns)

    keys = list(dict.fromkeys([*rows, *columns, *runs.columns.intersection(["method"])]))
    runs = with_provenance(runs)
    origin = [name for name in _SAVED_WITH_A_CELL if name in runs and name not in keys]
    values = runs[keys + origin + scores].melt(keys + origin, scores, "score").dropna(subset="value")
    cells = values.groupby([*keys, "score"], sort=False, dropna=False).agg(
        **{name: ("value", name) for name in ("mean", "std", "count")},
        **{_SAVED_WITH_A_CELL[name]: (name, _distinct) for name in origin},
    )
    cells = cells.reset_index().assign(source="measured")
    cells["text"] = [_cell_text(*cell) for cell in cells[["score", "mean", "std", "count"]].itertuples(index=False)]
    spread = " ± standard deviation" * bool((cells["count"] > 1).any())
    summary, note = f"{score_titles(scores)}: mean{spread} (runs).", provenance(runs)
    if reported is not None:
        extra = reported[reported["score"].isin(scores)].assign(source="reported")
        cells = pd.concat([cells.astype({"count": "Int64"}), extra.filter(items=cells.columns)], ignore_index=True)
        note += " Reported rows are the supplement's, on CIFAR-10 images with the modified VGG."
    return Table(cells, rows, [*columns, "score"] if len(scores) > 1 or not columns else columns, summary, note)


def class_table(runs: pd.DataFrame, class_names: Sequence[str]) -> Table:
    """One data set's scores class by class: each novel class's mAP or, for discovery, each class's accuracy."""
    runs = finished(runs, ["class_scores"]).dropna(subset="class_scores")
    score = "accuracy" if runs["task"].iloc[0] == "discovery" else "map"
    lines = (
        runs.drop(columns=score, errors="ignore")
        .explode(["class_ids", "class_scores"])
        .sort_values("class_ids", kind="stable")
    )
    names = [class_names[int(label)] for label in lines["class_ids"]]
    lines = lines.assign(**{"class": names, score: lines["class_scores"].astype(float)})
    return table(lines, score, "class", ["label", "bits"] if runs["bits"].nunique() > 1 else "label")


def as_names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def score_titles(scores: Sequence[str]) -> str:
    are_accuracies = all(name.split("_")[-1] in _OLD_NEW for name in scores)
    return "Accuracy, " * are_accuracies + " / ".join(heading("score", name) for name in scores)


def finished(runs: pd.DataFrame, needed: Sequence[str]) -> pd.DataFrame:
    """The runs that did not fail. They must have the `needed` columns."""
    if "error" in runs:
        runs = runs[runs["error"].isna()]
    if runs.empty:
        raise ValueError("There is no finished run to put in a table.")
    for name in needed:
        if name not in runs:
            raise ValueError(f"The runs have no column {name!r}. {did_you_mean(name, list(runs))}")
    return runs


def under_every_bit_length(runs: pd.DataFrame) -> pd.DataFrame:
    """Repeat each run without codes for every length that its data set has."""
    datasets = runs.get("dataset", pd.Series("", runs.index))
    lengths = runs["bits"].groupby(datasets.to_numpy()).agg(lambda bits: [*bits.dropna().unique()] or [pd.NA])
    spread = [lengths[name] if pd.isna(bits) else [bits] for name, bits in zip(datasets, runs["bits"], strict=True)]
    return runs.assign(bits=spread).explode("bits", ignore_index=True).astype({"bits": "Int64"})


def refuse_mixed(runs: pd.DataFrame, keys: Sequence[str]) -> None:
    """Runs that agree in `keys` may differ in split and seed alone."""
    for name in NEVER_AVERAGED:
        if name in runs and name not in keys and runs.groupby(list(keys), dropna=False)[name].nunique(False).max() > 1:
            raise ValueError(
                f"One cell would average runs that differ in {name!r}. "
                f"Add {name!r} to rows or columns, select some of the runs, or give each Config its own label."
            )


def as_html(frame: pd.DataFrame, caption: str, wrap: bool = True) -> str:
    """A DataFrame for a notebook, in which users' text is neither markup nor maths."""
    styled = frame.style.set_uuid("scores").format(escape="html")
    styled = styled.set_table_styles([] if wrap else [{"selector": "td, th", "props": "white-space: nowrap"}])
    styled = styled.format_index(escape="html").format_index(escape="html", axis=1)
    page = f"{styled.to_html()}<p><small>{html.escape(caption)}</small></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{page}</div>'.replace("$", "<i></i>$")


def _distinct(values: pd.Series) -> Any:
    """What a cell's runs share, or a list of what they do not."""
    found = values.dropna().unique()
    return found[0] if len(found) == 1 else f"[{listed(found)}]" if len(found) else None


def _cell_text(score: str, mean: float, std: float, count: int) -> str:
    style = ".1f" if score in NOT_SHARES else ".3f"
    return f"{mean:{style}} ± {std:{style}} ({count})" if count > 1 else f"{mean:{style}} (1)"


def _as_met_or_by_size(values: pd.Series) -> pd.Series:
    return values if pd.api.types.is_numeric_dtype(values) else pd.Series(values.factorize()[0], values.index)


def _old_new(text: str) -> str:
    return re.sub(r"(^|(?<=[/,] ))(all|seen|novel)(?=$|[,:]| /)", lambda word: _OLD_NEW[word[2]], text)
