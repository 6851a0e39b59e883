"""Scores of a clustering against true classes. Each accuracy is named for how it matches clusters to classes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

SURE = 0.9


class Accuracy(NamedTuple):
    """The share of correct images among all, those of seen classes and those of novel classes (NaN if none)."""

    all: float
    seen: float
    novel: float


def match_clusters(truth: ArrayLike, groups: ArrayLike) -> dict:
    """The one-to-one map from cluster to class that gets most images right. Surplus clusters are left out."""
    clusters, classes = linear_sum_assignment(contingency_matrix(groups, truth), maximize=True)
    return dict(zip(np.unique(groups)[clusters].tolist(), np.unique(truth)[classes].tolist(), strict=True))


def cluster_accuracy(truth: ArrayLike, groups: ArrayLike, seen_classes: Iterable) -> Accuracy:
    """Accuracy under one joint matching of all clusters to all classes: the standard protocol (GCD's "v2").

    truth, groups: (N,) the class and the cluster of each unlabelled image. Images in surplus clusters are errors.
    """
    truth, groups, seen = _checked(truth, groups, seen_classes)
    correct = _correct(truth, groups)
    return Accuracy(_share(correct), _share(correct[seen]), _share(correct[~seen]))


def separately_matched_accuracy(truth: ArrayLike, groups: ArrayLike, seen_classes: Iterable) -> Accuracy:
    """One matching for the seen-class images and another for the rest (GCD's "v1"): a cluster can score twice."""
    truth, groups, seen = _checked(truth, groups, seen_classes)
    on_seen, on_novel = _correct(truth[seen], groups[seen]), _correct(truth[~seen], groups[~seen])
    return Accuracy(_share(np.concatenate([on_seen, on_novel])), _share(on_seen), _share(on_novel))


def orca_accuracy(truth: ArrayLike, groups: ArrayLike, seen_classes: Iterable, anonymous: bool = False) -> Accuracy:
    """ORCA's protocol: `all` is matched jointly, `novel` is matched by itself, and `seen` is not matched at all.

    Cluster i stands for the i-th smallest seen class. For `anonymous` clusters, `seen` gets a matching of its own.
    """
    classes = np.unique(list(seen_classes))
    truth, groups, seen = _checked(truth, groups, classes)
    on_seen = _correct(truth[seen], groups[seen]) if anonymous else groups[seen] == classes.searchsorted(truth[seen])
    return Accuracy(_share(_correct(truth, groups)), _share(on_seen), _share(_correct(truth[~seen], groups[~seen])))


def discovery_scores(
    truth: ArrayLike, groups: ArrayLike, seen_classes: Iterable, anonymous: bool = False
) -> dict[str, float]:
    """Every score by name: `all`, `seen`, `novel` (joint matching), `separate_*`, `orca_*`, `nmi` and `ari`."""
    seen_classes = list(seen_classes)
    protocols = {
        "": cluster_accuracy(truth, groups, seen_classes),
        "separate_": separately_matched_accuracy(truth, groups, seen_classes),
        "orca_": orca_accuracy(truth, groups, seen_classes, anonymous),
    }
    scores = {prefix + part: value for prefix, parts in protocols.items() for part, value in parts._asdict().items()}
    return scores | {"nmi": normalized_mutual_info_score(truth, groups), "ari": adjusted_rand_score(truth, groups)}


def correct_by_name(truth: ArrayLike, groups: ArrayLike, seen_classes: Iterable) -> np.ndarray:
    """(N,) whether each image is right as a user sees it: cluster i keeps the name of the i-th smallest seen class.

    Only the new clusters are matched, one to one, and only to novel classes.
    """
    classes = np.unique(list(seen_classes))
    truth, groups, seen = _checked(truth, groups, classes)
    correct = seen & (groups == classes.searchsorted(truth))
    proposed = ~seen & (groups >= len(classes))
    correct[proposed] = _correct(truth[proposed], groups[proposed])
    return correct


def collection_scores(
    truth: ArrayLike, groups: ArrayLike, confidence: ArrayLike, seen_classes: Iterable
) -> dict[str, float]:
    """Scores of the unlabelled images of a collection, by `correct_by_name`.

    `accuracy`, and `balanced`, its mean over classes. `misnamed`: the share of novel images that got a seen name.
    `sure`: the share of the seen names given with confidence 0.9 or more, and `right_when_sure`, their accuracy.
    `count_ratio`: classes found over classes present.
    """
    classes = np.unique(list(seen_classes))
    truth, groups, seen = _checked(truth, groups, classes)
    correct, named = correct_by_name(truth, groups, classes), groups < len(classes)
    sure = np.asarray(confidence) >= SURE
    return {
        "accuracy": _share(correct),
        "balanced": float(np.mean([_share(correct[truth == each]) for each in np.unique(truth)])),
        "misnamed": _share(named[~seen]),
        "sure": _share(sure[named]),
        "right_when_sure": _share(correct[named & sure]),
        "count_ratio": (len(classes) + len(np.unique(groups[~named]))) / len(np.union1d(truth, classes)),
    }


def reliability(confidence: ArrayLike, correct: ArrayLike, bins: int = 10) -> np.ndarray:
    """(3, bins): the number of answers in each band of confidence, the sum of their confidences, and the right ones."""
    confidence = np.asarray(confidence, float)
    band = np.minimum(confidence * bins, bins - 1).astype(int)
    return np.stack([np.bincount(band, weights, bins) for weights in (None, confidence, np.asarray(correct, float))])


def _checked(truth: ArrayLike, groups: ArrayLike, seen_classes: Iterable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    truth, groups = np.asarray(truth), np.asarray(groups)
    if truth.ndim != 1 or truth.shape != groups.shape or not len(truth):
        raise ValueError(f"Give one class and one cluster per image, not shapes {truth.shape} and {groups.shape}.")
    if truth.dtype.kind in "if" and not (truth >= 0).all():
        raise ValueError("truth has unlabelled rows (-1 or NaN). Score only the images whose class is known.")
    return truth, groups, np.isin(truth, list(seen_classes))


def _correct(truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(N,) whether the best matching gives each image its own class."""
    if not len(truth):
        return np.zeros(0, bool)
    # Clusters are renamed for their first image, so that their own names cannot decide between equal matchings.
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    groups, truth = first[groups], np.unique(truth, return_inverse=True)[1]
    class_of = np.full(len(groups), -1)
    matching = match_clusters(truth, groups)
    class_of[list(matching)] = list(matching.values())
    return class_of[groups] == truth


def _share(correct: np.ndarray) -> float:
    return float(correct.mean()) if len(correct) else float("nan")
