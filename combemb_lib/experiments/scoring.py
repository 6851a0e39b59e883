"""Score one fitted model on one split. Each function returns (scores, curves), two dicts."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from combemb_lib import discovery
from combemb_lib.datasets import Split, count_shared_items
from combemb_lib.framework.base import Method
from combemb_lib.retrieval import RetrievalScores, evaluate_codes, evaluate_scores

Scored = tuple[dict[str, float], dict[str, np.ndarray]]

RECALL = np.linspace(0, 1, 51)  # every run's PR curve is read at these points, so that runs can be averaged
SEEN_QUERIES = 1000
SCORES_AT_ONCE = 2**25
LARGEST_CONFUSION = 20  # classes


def retrieval_scores(model: Method, X: Any, labels: np.ndarray, split: Split) -> Scored:
    """Search the unlabelled rows: by code if `model` has codes, else by the cosine of its embedding.

    `map` and the curves are for the split's queries, which are of novel classes. `class_scores` holds the mAP of each
    of `class_ids`, and `balanced_map` their mean; multi-label data has neither. For `seen_map`, up to 1,000 unlabelled
    rows of seen classes (a fifth at most) leave the database and search the rest of it. `copied_queries` counts the
    queries that have a byte-identical copy in the database.
    """
    has_codes = hasattr(model, "score_tables")
    database = model.encode(X[split.unlabelled]) if has_codes else normalize(model.transform(X[split.unlabelled]))
    truth = labels[split.unlabelled]

    def as_queries(rows: np.ndarray) -> np.ndarray:
        return model.score_tables(X[rows]) if has_codes else normalize(model.transform(X[rows]))

    def evaluate(queries: np.ndarray, asked: np.ndarray, kept: np.ndarray | slice) -> list[RetrievalScores]:
        if has_codes:
            return [evaluate_codes(queries, database[kept], asked, truth[kept])]
        return _by_cosine(queries, database[kept], asked, truth[kept])

    queries, asked = as_queries(split.query), _only(labels[split.query], split.novel)
    classes = np.intersect1d(asked, truth) if labels.ndim == 1 else np.array([])
    groups = [asked == label for label in classes] or [slice(None)]
    by_group = [evaluate(queries[group], asked[group], slice(None)) for group in groups]
    curves = _summary([block for blocks in by_group for block in blocks])
    scores = {"map": curves.pop("map"), "precision_at_100": curves["precision_at_k"][-1]}
    if len(classes):
        curves |= {"class_ids": classes, "class_scores": np.array([_summary(blocks)["map"] for blocks in by_group])}
        scores["balanced_map"] = curves["class_scores"].mean()

    positions = np.arange(len(truth))
    is_seen = np.isin(truth, split.seen) if truth.ndim == 1 else truth.any(1) & ~truth[:, split.novel].any(1)
    asking = np.random.default_rng(0).permutation(positions[is_seen])[: min(SEEN_QUERIES, is_seen.sum() // 5)]
    kept = np.delete(positions, asking)
    if _can_find(truth[asking], truth[kept]).any():
        blocks = evaluate(as_queries(split.unlabelled[asking]), _only(truth[asking], split.seen), kept)
        scores["seen_map"] = _summary(blocks)["map"]
    scores["copied_queries"] = copies = count_shared_items(X, split.query, split.unlabelled)
    if copies:
        warnings.warn(f"{copies} queries have an exact copy in the database, which flatters the scores.", stacklevel=2)
    if has_codes:
        scores["distinct_codes"] = len(np.unique(database, axis=0))
    return scores, curves


def grouping_scores(model: Method, X: Any, labels: np.ndarray, split: Split, n_classes: int | None = None) -> Scored:
    """Cluster the training rows and score the unlabelled ones. The class count is estimated unless it is given.

    `class_scores` holds the accuracy of each of `class_ids`, and the `balanced_` scores average over classes. With at
    most 20 classes the curves also hold `confusion`, the count of images by true class and cluster.
    """
    if labels.ndim != 1:
        raise ValueError("Category discovery needs one label per image, and this data set is multi-label.")
    groups = model.discover(X[split.train], split.training_labels(labels), n_classes=n_classes)
    found, truth = groups[len(split.labelled) :], labels[split.unlabelled]
    found, truth = found[truth >= 0], truth[truth >= 0]
    scores = discovery.discovery_scores(truth, found, split.seen, getattr(model, "anonymous", False))
    scores["n_classes"] = n_classes or len(np.unique(groups))
    classes, accuracy = _class_accuracy(truth, found)
    is_seen = np.isin(classes, split.seen)
    for part, chosen in ("all", accuracy), ("seen", accuracy[is_seen]), ("novel", accuracy[~is_seen]):
        scores[f"balanced_{part}"] = chosen.mean() if len(chosen) else np.nan
    curves = {"class_ids": classes, "class_scores": accuracy}
    if labels.max() >= LARGEST_CONFUSION:
        return scores, curves
    confusion = np.zeros((labels.max() + 1, groups.max() + 1), np.int64)
    np.add.at(confusion, (truth, found), 1)
    return scores, curves | {"confusion": confusion}


def _class_accuracy(truth: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each one's accuracy under the joint matching."""
    found = pd.factorize(found)[0]  # numbered as met, so that equal matchings are decided as for the overall accuracy
    is_correct = pd.Series(found).map(discovery.match_clusters(truth, found)) == truth
    accuracy = is_correct.groupby(truth).mean()
    return accuracy.index.to_numpy(), accuracy.to_numpy()


def _only(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Of multi-label queries, only a shared concept among `classes` makes an image relevant."""
    return labels * np.isin(np.arange(labels.shape[1]), classes) if labels.ndim == 2 else labels


def _can_find(asked: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """(Q,) whether each query has a relevant item."""
    return np.isin(asked, stored) if asked.ndim == 1 else asked @ stored.any(0) > 0


def _by_cosine(
    queries: np.ndarray, database: np.ndarray, asked: np.ndarray, stored: np.ndarray
) -> list[RetrievalScores]:
    """A block of queries at a time, to bound memory."""
    rows, size = np.flatnonzero(_can_find(asked, stored)), SCORES_AT_ONCE // len(database) + 1
    blocks = np.split(rows, range(size, len(rows), size))
    return [evaluate_scores(queries[block] @ database.T, asked[block], stored) for block in blocks]


def _summary(blocks: list[RetrievalScores]) -> dict[str, Any]:
    def mean(name: str) -> Any:
        return np.average([getattr(block, name) for block in blocks], 0, [block.n_queries for block in blocks])

    recall, first = np.unique(mean("recall").round(9), return_index=True)  # the best precision at each recall
    precision = np.interp(RECALL, recall, mean("precision")[first])
    return {"map": mean("map"), "recall": RECALL, "precision": precision, "precision_at_k": mean("precision_at_k")}
