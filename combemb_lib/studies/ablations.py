"""The supplement's Tables 1 and 2, and CombEmb without each of its losses."""

import pandas as pd

from combemb_lib.experiments import Table, compare, named_rows, table
from combemb_lib.studies.base import Study, Tables, select
from combemb_lib.studies.reported import REPORTED_TABLE_1, REPORTED_TABLE_2
from combemb_lib.studies.retrieval import RETRIEVAL, at_fullest_length, paper_bits

TABLE_1_ROWS = named_rows(["combemb", "O→P", "C→C", "O→C"])
TABLE_2_ROWS = named_rows(["gpq", "Random", "Clustering"])
LOSS_ROWS = named_rows(
    ["All three losses", "No similarity loss", "No consistency loss", "No meta-class loss", "Meta-class loss alone"]
)
VARIANT_ROWS = TABLE_1_ROWS | named_rows(["Random", *list(LOSS_ROWS)[1:]])  # CombEmb, and each change of it once


def ablation_tables(runs: pd.DataFrame, reported: bool = False) -> dict[str, Table]:
    """Those of "table1", "table2" and "losses" whose variants are among one data set's `runs`."""
    parts = {
        "table1": (TABLE_1_ROWS, REPORTED_TABLE_1),
        "table2": (TABLE_2_ROWS, REPORTED_TABLE_2),
        "losses": (LOSS_ROWS, None),
    }
    tables = {}
    for name, (rows, paper) in parts.items():
        chosen = select(runs, rows)
        lengths = chosen["bits"][chosen["label"].isin(list(VARIANT_ROWS)[1:])]
        if len(lengths):
            chosen = chosen[chosen["bits"].isin(lengths)]
            tables[name] = table(chosen, columns="bits", reported=paper if reported else None)
    return tables


def _tables() -> Tables:
    """For each source "table1-SOURCE", "table2-SOURCE", "losses-SOURCE" and "changes-SOURCE"; and "many"."""
    runs, tables = ABLATIONS.load(), dict[str, Table]()
    for source, part in runs.groupby("source"):
        made = ablation_tables(part, reported=str(source).split("-")[0] == "cifar10")
        made["changes"] = compare(select(part, VARIANT_ROWS), columns="bits")
        tables |= {f"{name}-{source}": each for name, each in made.items()}
    many = select(runs[runs["source"].isin(["cifar100-features", "cub100-features"])], VARIANT_ROWS)
    return tables | {"many": table(at_fullest_length(many))}


ABLATIONS = Study("ablations", TABLE_1_ROWS | TABLE_2_ROWS | LOSS_ROWS, _tables, paper_bits, shares=RETRIEVAL)
