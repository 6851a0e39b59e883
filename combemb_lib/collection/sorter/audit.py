"""Things worth a second look: doubtful labels, confused classes, strays and near duplicates."""

from typing import NamedTuple, Self

import numpy as np

from combemb_lib.collection.sorter.beliefs import Beliefs, in_chunks, likeliest_class
from combemb_lib.collection.sorter.decisions import Decisions
from combemb_lib.collection.sorter.groups import parts_of

SUSPECT_ODDS = 4  # how many times likelier than its label another name must be
SMALLEST_CONFUSION = 0.05


class Suspects(NamedTuple):
    rows: np.ndarray
    names: np.ndarray  # the better name for each
    chances: np.ndarray  # of that name, judged without the row's label


class Confusion(NamedTuple):
    name: int
    other: int
    share: float  # of the rows confirmed as `name`, those that look more like `other`


class SecondOpinion(NamedTuple):
    """What confirmed rows would be taken for without their own labels."""

    rows: np.ndarray
    classes: np.ndarray  # the likeliest class
    chances: np.ndarray  # of that class
    label_chances: np.ndarray  # of the confirmed class

    @classmethod
    def of(cls, beliefs: Beliefs) -> Self:
        parts = []
        for rows in in_chunks(beliefs.decisions.accompanied):
            chances, labels = beliefs.of_rows(rows), beliefs.decisions.classes[rows]
            parts.append((rows, *likeliest_class(chances), chances[np.arange(len(rows)), labels]))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def suspects(opinion: SecondOpinion, decisions: Decisions) -> Suspects:
    odds = opinion.chances / (opinion.label_chances + 1e-30)
    worst = np.argsort(-odds)[: np.sum(odds > SUSPECT_ODDS)]
    return Suspects(opinion.rows[worst], decisions.names[opinion.classes[worst]], opinion.chances[worst])


def confusions(opinion: SecondOpinion, decisions: Decisions) -> list[Confusion]:
    """Ordered by their share with a few right rows added, so that one slip in a tiny class does not lead."""
    pairs = np.c_[decisions.classes[opinion.rows], opinion.classes]
    pairs, counts = np.unique(pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 1] >= 0)], axis=0, return_counts=True)
    sizes = decisions.sizes[pairs[:, 0]]
    order, names, shares = np.argsort(-counts / (sizes + 10), kind="stable"), decisions.names[pairs], counts / sizes
    found = (Confusion(int(names[at, 0]), int(names[at, 1]), float(shares[at])) for at in order)
    return [confusion for confusion in found if confusion.share >= SMALLEST_CONFUSION]


def strays(density: np.ndarray, decisions: Decisions, count: int) -> np.ndarray:
    rows = np.argsort(density, kind="stable")
    return rows[decisions.is_kept[rows]][:count]


def duplicates(originals: np.ndarray, decisions: Decisions) -> list[np.ndarray]:
    rows = np.flatnonzero(decisions.is_kept & (np.bincount(originals)[originals] > 1))
    return parts_of(rows, np.unique(originals[rows], return_inverse=True)[1], smallest=2)
