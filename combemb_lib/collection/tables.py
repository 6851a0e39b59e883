"""A catalogue's rows as tables of files. A missing label is NaN, as pandas expects."""

import os
from typing import Any

import numpy as np
import pandas as pd

from combemb_lib.collection.catalogue import Catalogue


def table_of_files(catalogue: Catalogue, files: np.ndarray, **columns: Any) -> pd.DataFrame:
    """`path` and `label` of `files`, then `columns`."""
    table = pd.DataFrame({"path": catalogue.paths[files], "label": catalogue.labels_of_files()[files], **columns})
    return table.mask(table == "")


def table_of_rows(catalogue: Catalogue, rows: np.ndarray, **columns: Any) -> pd.DataFrame:
    """The same for rows. Of identical files, one that is not discarded stands for all."""
    files, kept = catalogue.files.copy(), catalogue.kept_files()
    twins = kept[~np.isin(files[catalogue.row_of_file[kept]], kept)]
    files[catalogue.row_of_file[twins]] = twins
    return table_of_files(catalogue, files[rows], **columns)


def table_of_duplicates(catalogue: Catalogue, near_duplicates: list[np.ndarray]) -> pd.DataFrame:
    """Each file that repeats an `original`: a labelled file if there is one, and then the largest."""
    set_of_row, files = np.arange(len(catalogue)), catalogue.kept_files()
    for rows in near_duplicates:
        set_of_row[rows] = rows[0]
    rows = catalogue.row_of_file[files]
    table = table_of_files(catalogue, files, row=rows, set=set_of_row[rows], twin=catalogue.files[rows] != files)
    table = table[table["set"].duplicated(keep=False)]
    table = table.assign(bare=table.label.isna(), size=[-os.path.getsize(path) for path in table.path])
    table = table.sort_values(["set", "bare", "size", "twin"], kind="stable")
    identical = table.row.duplicated()
    twin, nearest = (table.groupby(key).path.transform("first") for key in ("row", "set"))
    table = table.assign(original=twin.where(identical, nearest), identical=identical)
    return table.loc[table["set"].duplicated(), ["path", "label", "original", "identical"]].reset_index(drop=True)
