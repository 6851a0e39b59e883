"""Which rows are labelled, unlabelled and queries."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from combemb_lib.datasets.dataset import Dataset
from combemb_lib.storage import Storable

TEN_CLASS_TRIPLES = ((1, 4, 5), (0, 3, 7), (2, 6, 9))

# The seen species of CUB in the Semantic Shift Benchmark (Vaze et al., ICLR 2022), which GCD's results use.
CUB_SSB_SEEN = """
0 5 7 9 11 12 15 17 18 19 23 26 27 28 30 31 34 38 39 40 42 43 44 48 50 51 53 55 56 61 64 67 69 70 72 74 76 77 79 80
81 82 84 87 88 89 91 93 94 95 97 98 99 106 111 116 119 121 123 124 126 129 131 133 134 135 136 137 141 143 144 146
147 149 150 154 157 158 161 162 163 166 167 168 171 172 174 176 177 178 179 184 186 189 190 193 196 197 198 199
"""


@dataclass(frozen=True, eq=False)
class Split(Storable):
    """Disjoint, sorted row numbers (`labelled`, `unlabelled`, `query`) and class ids (`seen`, `novel`).

    The unlabelled rows are also the database that the queries search.
    """

    labelled: np.ndarray
    unlabelled: np.ndarray
    query: np.ndarray
    seen: np.ndarray
    novel: np.ndarray

    @property
    def train(self) -> np.ndarray:
        """The rows that a method may see: the labelled ones, then the unlabelled ones."""
        return np.concatenate([self.labelled, self.unlabelled])

    def training_labels(self, labels: ArrayLike) -> np.ndarray:
        """The labels of `train`, with those of the unlabelled rows erased: -1, or no flags if multi-label."""
        visible = _as_labels(labels)[self.train]
        visible[len(self.labelled) :] = -1 if visible.ndim == 1 else 0
        return visible

    def __repr__(self) -> str:
        rows = f"{len(self.labelled):,} labelled, {len(self.unlabelled):,} unlabelled, {len(self.query):,} queries"
        return f"<Split: {rows}; {len(self.seen)} seen and {len(self.novel)} novel classes>"


def open_set_split(labels: ArrayLike, novel: Iterable[int] | None = None, seed: int = 0) -> Split:
    """The paper's split: each seen class is half labelled, each novel class half queries, and the rest unlabelled.

    labels: (N,) class ids, or (N, C) 0/1 flags. Rows without a label join the unlabelled ones. A multi-label row
        counts as novel if any of its classes is, and is stratified by its rarest class.
    novel: class ids; by default a quarter of the classes, drawn with `seed`.
    """
    labels, random = _as_labels(labels), np.random.default_rng(seed)
    classes = _classes(labels)
    if novel is None:
        novel = np.random.default_rng(seed).permutation(classes)[: (len(classes) + 3) // 4]
    novel = list(novel) if isinstance(novel, Iterable) else [novel]
    if unknown := [str(each) for each in novel if each not in classes.tolist()]:
        raise ValueError(f"No row has the novel class {', '.join(unknown)}. Choose among the ids {classes}.")
    novel_ids = np.unique(np.array(novel, np.int64))
    if len(novel_ids) == len(classes):
        raise ValueError(f"All {len(classes)} classes would be novel. Leave some out of `novel`, to be seen.")
    if labels.ndim == 1:
        strata, is_novel = labels, np.isin(labels, novel_ids)
    else:
        is_novel = labels[:, novel_ids].sum(axis=1) > 0
        rarest = np.where(labels > 0, labels.sum(axis=0), np.inf).argmin(axis=1)
        strata = np.where(labels.any(axis=1), 2 * rarest + is_novel, -1)

    # The larger half of an odd class is labelled if the class is seen, and stays in the database if it is novel.
    shuffled = random.permutation(len(labels))
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    _, starts, sizes = np.unique(strata[by_stratum], return_index=True, return_counts=True)
    in_larger_half = np.empty(len(labels), bool)
    in_larger_half[by_stratum] = np.arange(len(labels)) < np.repeat(starts + (sizes + 1) // 2, sizes)
    labelled, query = in_larger_half & ~is_novel & (strata >= 0), ~in_larger_half & is_novel
    rows, seen = np.arange(len(labels)), np.setdiff1d(classes, novel_ids)
    return Split(rows[labelled], rows[~labelled & ~query], rows[query], seen, novel_ids)


def reported_novel_classes(n_classes: int, which: int) -> list[int]:
    """The novel classes of reported split 0, 1 or 2: a fixed triple of ten classes, else every fourth id.

    A quarter is rounded up, wrapping round to the first ids, so each split of NUS-WIDE has 6 novel concepts of 21.
    """
    if which not in (0, 1, 2):
        raise ValueError(f"The reported splits are 0, 1 and 2, not {which!r}.")
    if n_classes == 10:
        return list(TEN_CLASS_TRIPLES[which])
    return sorted((which + start) % n_classes for start in range(0, n_classes, 4))


def hide_seen_classes(y: ArrayLike, seed: int = 0, share: float = 0.25) -> Split:
    """An open-set split of the labelled rows of `y` alone, in which `share` of the seen classes play novel ones.

    It measures a method on novel classes without any label that training could not see.
    """
    y = _as_labels(y)
    rows, classes = np.flatnonzero(y >= 0 if y.ndim == 1 else y.any(axis=1)), _classes(y)
    if not can_hide_classes(y):
        raise ValueError(
            "Hiding classes needs three labelled classes, one of them with two images or more; these have "
            f"{_sizes(y)[classes].tolist()} images. Label more."
        )
    if not 0 < share < 1:
        raise ValueError(f"share must lie between 0 and 1, not {share}.")
    candidates = np.flatnonzero(_sizes(y) >= 2)
    count = min(max(1, round(share * len(classes))), len(classes) - 2)
    inner = open_set_split(y[rows], np.random.default_rng(seed).permutation(candidates)[:count], seed)
    return Split(rows[inner.labelled], rows[inner.unlabelled], rows[inner.query], inner.seen, inner.novel)


def can_hide_classes(y: np.ndarray) -> bool:
    """Two classes must stay seen, and a hidden one needs a query and an image for it to find."""
    return len(_classes(y)) >= 3 and bool(_sizes(y).max() >= 2)


def discovery_split(data: Dataset, protocol: str, seed: int = 0) -> Split:
    """The usual split of the "gcd" or "orca" papers, made of the official training part (all rows, if there is none).

    The first half of the classes are seen; GCD sees 80 of CIFAR-100's, and a fixed list of CUB's. GCD labels exactly
    half of the pooled seen images, ORCA each with probability one half. The official test rows become `query`.
    """
    if protocol not in ("gcd", "orca"):
        raise ValueError(f'protocol must be "gcd" or "orca", not {protocol!r}.')
    if data.labels.ndim != 1:
        raise ValueError(f"The {protocol} split needs one label per image, and {data.name} is multi-label.")
    classes, benchmark = _classes(data.labels), data.name.removesuffix("-features")
    seen = classes[: len(classes) // 2]
    if (protocol, benchmark) == ("gcd", "cifar100"):
        seen = classes[:80]
    elif (protocol, benchmark, len(classes)) == ("gcd", "cub", 200):
        seen = np.array(CUB_SSB_SEEN.split(), np.int64)
    is_train = np.ones(len(data), bool) if data.is_train is None else data.is_train
    pool = np.flatnonzero(is_train & np.isin(data.labels, seen))
    random = np.random.RandomState(seed)  # the generator that both papers draw from
    if protocol == "gcd":
        labelled = np.sort(random.choice(pool, len(pool) // 2, replace=False))
    else:
        labelled = pool[random.rand(len(pool)) < 0.5]
    unlabelled = np.setdiff1d(np.flatnonzero(is_train), labelled)
    return Split(labelled, unlabelled, np.flatnonzero(~is_train), seen, np.setdiff1d(classes, seen))


def _as_labels(labels: ArrayLike) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.ndim not in (1, 2) or labels.dtype.kind not in "iub" or labels.size == 0:
        raise ValueError(
            f"Labels must be (N,) integer class ids or (N, C) 0/1 flags, not {labels.dtype} of shape {labels.shape}. "
            "`load_dataset((X, y)).labels` numbers other labels."
        )
    return labels.astype(np.int64, copy=False)


def _sizes(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels[labels >= 0]) if labels.ndim == 1 else labels.sum(axis=0)


def _classes(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels[labels >= 0]) if labels.ndim == 1 else np.flatnonzero(_sizes(labels))
