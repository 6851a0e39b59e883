"""Rewrite the result tables of docs/ from data/results/: `python -m combemb_lib.studies.docs`.

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`. Each of `STUDIES` names its own.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from combemb_lib.checks import did_you_mean
from combemb_lib.experiments import Table
from combemb_lib.locations import CHECKOUT
from combemb_lib.studies.base import Tables
from combemb_lib.studies.catalogue import STUDIES

_BLOCK = re.compile(r"^<!-- table: (\S+) -->\n.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)


def all_tables() -> Tables:
    tables: dict[str, Table | pd.DataFrame] = {}
    for study in STUDIES.values():
        for name, table in study.tables().items():
            if tables.setdefault(name, table) is not table:
                raise ValueError(f"Two studies have a table called {name!r}.")
    return tables


def as_markdown(table: Table | pd.DataFrame) -> str:
    """A DataFrame's index becomes the first column, and its cells are printed as they are."""
    frame = table.wide() if isinstance(table, Table) else table
    header = [", ".join(column) if isinstance(column, tuple) else column for column in frame.columns]
    rows = [[frame.index.name or "", *header], *frame.itertuples()]
    lines = ["|" + "|".join(f" {cell} ".replace("|", r"\|").replace("  ", " ") for cell in row) + "|" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def with_tables(page: str, tables: Tables) -> str:
    """`page` with every block filled afresh."""

    def filled(block: re.Match[str]) -> str:
        if (name := block[1]) not in tables:
            raise ValueError(f"No study has a table {name!r}. {did_you_mean(name, tables)}")
        return f"<!-- table: {name} -->\n{as_markdown(tables[name])}\n<!-- end -->"

    return _BLOCK.sub(filled, page)


def stale_pages(checkout: Path) -> Iterator[tuple[Path, str]]:
    """Each page whose tables disagree with the results, and its right text."""
    tables = all_tables()
    for path in [checkout / "README.md", *sorted((checkout / "docs").glob("*.md"))]:
        page = path.read_text(encoding="utf-8")
        if (right := with_tables(page, tables)) != page:
            yield path, right


if __name__ == "__main__":
    if CHECKOUT is None:
        raise SystemExit("This rewrites a checkout's docs, and the kit is an installed package here.")
    for path, text in stale_pages(CHECKOUT):
        path.write_bytes(text.encode())
        print(f"Rewrote {path.relative_to(CHECKOUT)}")
