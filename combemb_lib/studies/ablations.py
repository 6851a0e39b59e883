"""The supplement's Tables 1 and 2, and CombEmb without each of its losses."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from combemb_lib.experiments import Table, compare, named_rows, table
from combemb_lib.experiments.rows import Rows, find_row
from combemb_lib.methods import CombEmb
from combemb_lib.studies.base import Study, Tables, select
from combemb_lib.studies.reported import REPORTED_TABLE_1, REPORTED_TABLE_2
from combemb_lib.studies.retrieval import RETRIEVAL, at_fullest_length, paper_bits

TABLE_1_ROWS = named_rows(["combemb", "O→P", "C→C", "O→C"])
TABLE_2_ROWS = named_rows(["gpq", "Random", "Clustering"])
LOSS_ROWS = named_rows(
    ["All three losses", "No similarity loss", "No consistency loss", "No meta-class loss", "Meta-class loss alone"]
)
VARIANT_ROWS = TABLE_1_ROWS | named_rows(["Random", *list(LOSS_ROWS)[1:]])  # CombEmb, and each change of it once
ABLATION_CONTROLS = named_rows(["features", "PQ, byte pieces"])


def ablation_rows(rows: Rows, methods: Iterable[Any]) -> Rows:
    """`rows`, with CombEmb's changes made to each of `methods` instead. One that is no CombEmb is a plain row."""
    changed: Rows = {}
    variants = {label: row for label, fields in rows.items() if (row := find_row(fields["method"])).method is CombEmb}
    for name, fields in named_rows(methods).items():
        if find_row(fields["method"]) == find_row(CombEmb) and not fields.get("settings"):
            changed |= {label: rows[label] for label in variants}
        elif issubclass(find_row(fields["method"]).method, CombEmb):
            for label, row in variants.items():
                settings = {**fields.get("settings", {}), **row.settings}
                changed[name if label == "CombEmb" else f"{name}: {label}"] = fields | {"settings": settings}
        else:
            changed[name] = fields
    return {label: fields for label, fields in rows.items() if label not in variants} | changed


def ablation_tables(runs: pd.DataFrame) -> dict[str, Table]:
    """Those of "table1", "table2" and "losses" that one source's published `runs` have variants for.

    On CIFAR-10, the supplement's own rows stand underneath.
    """
    parts = {
        "table1": (TABLE_1_ROWS, REPORTED_TABLE_1),
        "table2": (TABLE_2_ROWS, REPORTED_TABLE_2),
        "losses": (LOSS_ROWS, None),
    }
    tables, on_cifar10 = {}, runs["source"].iloc[0].split("-")[0] == "cifar10"
    for name, (rows, reported) in parts.items():
        chosen = select(runs, rows | ABLATION_CONTROLS)
        lengths = chosen["bits"][chosen["label"].isin(list(VARIANT_ROWS)[1:])]
        if len(lengths):
            chosen = chosen[chosen["bits"].isna() | chosen["bits"].isin(lengths)]
            tables[name] = table(chosen, columns="bits", reported=reported if on_cifar10 else None)
    return tables


def _tables() -> Tables:
    """For each source "table1-SOURCE", "table2-SOURCE", "losses-SOURCE" and "changes-SOURCE"; and "many"."""
    runs, tables = ABLATIONS.load(), dict[str, Table]()
    for source, part in runs.groupby("source"):
        made = ablation_tables(part) | {"changes": compare(select(part, VARIANT_ROWS), columns="bits")}
        tables |= {f"{name}-{source}": each for name, each in made.items()}
    many = select(runs[runs["source"].isin(["cifar100-features", "cub100-features"])], VARIANT_ROWS)
    return tables | {"many": table(at_fullest_length(many))}


_ROWS = TABLE_1_ROWS | TABLE_2_ROWS | LOSS_ROWS | ABLATION_CONTROLS
ABLATIONS = Study("ablations", _ROWS, _tables, paper_bits, shares=RETRIEVAL)
