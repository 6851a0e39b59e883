"""Codes in words: which classes each subcode groups, and which classes a code cannot tell apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from combemb_lib.datasets import encode_labels
from combemb_lib.experiments.codewords import class_codewords, voting_rows
from combemb_lib.experiments.runs import Result
from combemb_lib.experiments.tables import as_html
from combemb_lib.methods import Method

_LINES_SHOWN, _NAMES_SHOWN = 16, 8


@dataclass(repr=False)
class CodeExplanation:
    """Each frame lists its classes under `seen` and `novel`.

    subcodes: a line for each `position` and `value` that some class mostly has. `agreement` is the share of those
        classes' images that do have it.
    shared: a line for each whole `codeword` of two classes or more. A search for one of them finds the others.
    """

    subcodes: pd.DataFrame
    shared: pd.DataFrame

    @property
    def summary(self) -> str:
        merged = [
            ", ".join(novel + seen) for novel, seen in zip(self.shared["novel"], self.shared["seen"], strict=True)
        ]
        if not merged:
            return "Every class has a codeword of its own."
        more = f"; and {len(merged) - _NAMES_SHOWN} more groups, in .shared" * (len(merged) > _NAMES_SHOWN)
        return f"These classes share a whole codeword: {'; '.join(merged[:_NAMES_SHOWN])}{more}."

    def __repr__(self) -> str:
        shown, caption = self._preview()
        return f"{shown.to_string()}\n{caption}"

    def _repr_html_(self) -> str:
        return as_html(*self._preview())

    def _preview(self) -> tuple[pd.DataFrame, str]:
        lines = self.subcodes.head(_LINES_SHOWN)
        shown = lines[["seen", "novel"]].map(_some).assign(agreement=lines["agreement"].map("{:.0%}".format))
        shown.index = [f"subcode {at} = {value}" for at, value in zip(lines["position"], lines["value"], strict=True)]
        return shown, f"{len(lines)} of the {len(self.subcodes)} lines of .subcodes. {self.summary}"


def explain_codes(source: Result | Method, X: Any = None, y: Any = None) -> CodeExplanation:
    """Read the codes of any method that has them: `explain_codes(result)`, or `explain_codes(model, X, y)`.

    A class's codeword is, position by position, the commonest subcode of its images: a run's unlabelled ones, or the
    rows of X to which y gives a class. A class that the model was not fitted on is novel.
    """
    model = source.model if isinstance(source, Result) else source
    if not hasattr(model, "encode"):
        raise ValueError(f"{model.title} has no codes to explain.")
    if isinstance(source, Result):
        rows = voting_rows(source.data.labels, source.split)
        X, y = source.data.inputs[rows], source.data.labels[rows]
    elif X is None or y is None:
        raise TypeError("Give a model some rows and their classes: explain_codes(model, X, y).")
    codes = model.encode(X)
    classes, labels = encode_labels(y, len(codes))
    if not len(classes):
        raise ValueError("y gives no row a class, so there are no classes to group.")
    names = np.array(source.data.class_names)[classes] if isinstance(source, Result) else classes.astype(str)
    is_seen = np.isin(classes.astype(str), np.asarray(model.classes_).astype(str))
    codewords = class_codewords(codes, labels, np.arange(len(classes)))
    members = labels.T > 0 if labels.ndim == 2 else labels == np.arange(len(classes))[:, None]
    agreeing = np.array([(codes[rows] == codeword).sum(0) for rows, codeword in zip(members, codewords, strict=True)])
    sizes = members.sum(1)

    def listing(chosen: np.ndarray) -> dict[str, list[str]]:
        return {"seen": names[chosen & is_seen].tolist(), "novel": names[chosen & ~is_seen].tolist()}

    subcodes = []
    for position, column in enumerate(codewords.T):
        for value in np.unique(column):
            agreement = agreeing[column == value, position].sum() / sizes[column == value].sum()
            subcodes.append({"position": position, "value": value, **listing(column == value), "agreement": agreement})
    distinct, counts = np.unique(codewords, axis=0, return_counts=True)
    shared = [{"codeword": each.tolist(), **listing((codewords == each).all(1))} for each in distinct[counts > 1]]
    return CodeExplanation(pd.DataFrame(subcodes), pd.DataFrame(shared, columns=["codeword", "seen", "novel"]))


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
