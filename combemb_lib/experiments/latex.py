"""A table as LaTeX for the booktabs package."""

import re
import unicodedata
from itertools import groupby
from typing import TypedDict

import pandas as pd


class LatexOptions(TypedDict, total=False):
    """The keywords of `Table.to_latex` and `Table.save`."""

    bold_best: bool
    percent: bool
    old_new: bool
    repeat_counts: bool
    deviation: bool
    caption: bool


DEFAULTS = LatexOptions(
    bold_best=False, percent=False, old_new=False, repeat_counts=True, deviation=True, caption=False
)
_COLUMN_LETTERS = 55  # about as many as fit in one column of a two-column page
_SYMBOLS = {symbol: "\\" + symbol for symbol in "&%$#_{}"} | {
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
    "−": "$-$",
    "λ": r"$\lambda$",
}
_SYMBOLS |= {letter: rf"$\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"}


def escape(text: str) -> str:
    """A user's text, to be printed as typed."""
    return "".join(_SYMBOLS.get(letter, letter) for letter in " ".join(text.split()))


def as_percent(text: str) -> str:
    """A cell's numbers, which have three decimals, times 100. The last decimal may be an illegible "?"."""
    return re.sub(r"(\d+)\.(\d\d)([\d?])", lambda number: f"{int(number[1] + number[2])}.{number[3]}", text)


def cell(text: str, bold: bool) -> str:
    """The mean, and whatever follows it in smaller type."""
    mean, _, rest = text.partition(" ")
    mean = rf"\textbf{{{escape(mean)}}}" if bold else escape(mean)
    return rf"{mean} {{\scriptsize {escape(rest)}}}" if rest else mean


def tabular(blocks: list[pd.DataFrame], caption: str, as_float: bool) -> str:
    """Blocks of finished cells under the same columns, with a rule between them."""
    columns = [column if isinstance(column, tuple) else (column,) for column in blocks[0].columns]
    lines = [rf"\begin{{tabular}}{{l{'c' * len(columns)}}}", r"\toprule"]
    for depth in range(1, len(columns[0]) + 1):
        titles, rules, first = [""], [], 2
        for heads, run in groupby(column[:depth] for column in columns):
            span = len(list(run))
            titles.append(rf"\multicolumn{{{span}}}{{c}}{{{escape(heads[-1])}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
            first += span
        lines.append(" & ".join(titles) + r" \\" + "".join(rules) * (depth < len(columns[0])))
    for block in blocks:
        lines.append(r"\midrule")
        lines += [" & ".join([escape(row), *cells]) + r" \\" for row, *cells in block.itertuples()]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if not as_float:
        return "\n".join([f"% {escape(caption)}", *lines, ""])

    kind = "table*" if _letters_across(pd.concat(blocks)) > _COLUMN_LETTERS else "table"
    shrink_to_fit = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    opening = [rf"\begin{{{kind}}}[t]", r"\centering\small\setlength{\tabcolsep}{4pt}", shrink_to_fit]
    return "\n".join([*opening, "\n".join(lines) + "}", rf"\caption{{{escape(caption)}}}", rf"\end{{{kind}}}", ""])


def _letters_across(cells: pd.DataFrame) -> float:
    printed = cells.map(lambda text: len(re.sub(r"\\[a-z]+|[{}$ ]", "", text)))
    return max(map(len, cells.index)) + (printed.max() + 2).sum()
