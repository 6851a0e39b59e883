"""Discovery in collections as people bring them: a long tail of classes, and five labels for some."""

import time
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from combemb_lib.checks import check_choice
from combemb_lib.datasets import Split
from combemb_lib.discovery import Clusters, collection_scores, correct_by_name, discover, reliability
from combemb_lib.discovery.kmeans import group_sums
from combemb_lib.experiments import Config, load_results, publish
from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.runs import kit_version
from combemb_lib.locations import RESULTS
from combemb_lib.methods import METHODS
from combemb_lib.storage import StrPath
from combemb_lib.studies.base import Tables

NAMED = {"five named": 5, "half named": 0.5, "three quarters named": 0.75}  # a number of classes, or a share
LABELS_A_CLASS = 5
LARGEST_CLASS, SMALLEST_CLASS, MOST_ROWS, LATER_ROWS = 150, 8, 6000, 1500
RIVALS = {"k-means": "kmeans", "Semi-supervised k-means": "ss-kmeans", "ORCA": "orca", "SimGCD": "simgcd"}
TITLES = {
    "accuracy": "Accuracy",
    "balanced": "Class-balanced",
    "misnamed": "Novel, given a seen name",
    "count_ratio": "Classes found / present",
    "sure": "Seen names at 0.9 or more",
    "right_when_sure": "Right among those",
}
NOVELTY_TITLES = {"novelty": "novelty", "nearest_image": "Nearest labelled image", "nearest_mean": "Nearest class mean"}


def collection_split(labels: np.ndarray, named: float, seed: int = 0) -> Split:
    """A long-tailed draw of the rows, in which `named` classes (a number, or a share below 1) have five labels each.

    Sizes fall geometrically from 150, or the largest class, to 8, unless they already differ tenfold. `query` holds
    rows that were left out, of any class.
    """
    rng, (classes, sizes) = np.random.default_rng(seed), np.unique(labels[labels >= 0], return_counts=True)
    if sizes.max() < 10 * sizes.min():
        largest = min(int(sizes.max()), LARGEST_CLASS)
        sizes = rng.permutation(np.geomspace(largest, SMALLEST_CLASS, len(classes))).astype(int)
    shuffled = rng.permutation(np.flatnonzero(labels >= 0))
    is_drawn = _place_in_class(labels[shuffled]) < sizes[classes.searchsorted(labels[shuffled])]
    drawn = rng.permutation(shuffled[is_drawn])[:MOST_ROWS]
    can_be_named = rng.permutation(np.flatnonzero(np.bincount(labels[drawn]) > LABELS_A_CLASS))
    if not len(can_be_named):
        raise ValueError(f"A collection needs a class of more than {LABELS_A_CLASS} images.")
    seen = np.sort(can_be_named[: max(1, int(named if named >= 1 else named * len(classes)))])
    is_labelled = np.isin(labels[drawn], seen) & (_place_in_class(labels[drawn]) < LABELS_A_CLASS)
    later = shuffled[~np.isin(shuffled, drawn)][:LATER_ROWS]
    labelled, unlabelled = np.sort(drawn[is_labelled]), np.sort(drawn[~is_labelled])
    return Split(labelled, unlabelled, np.sort(later), seen, np.setdiff1d(classes, seen))


def collection_run(X: np.ndarray, labels: np.ndarray, split: Split, label: str = "discover", seed: int = 0) -> dict:
    """The `collection_scores` of "discover" or of one of `RIVALS`, with the `reliability` of its seen names.

    Only the rivals are told the true number of classes. The novelty scores are AUROCs on the split's later rows.
    """
    check_choice("row", label, ["discover", *RIVALS])
    rows, known, truth = X[split.train], split.training_labels(labels), labels[split.unlabelled]
    y, start = np.where(known >= 0, split.seen.searchsorted(known), -1), time.process_time()
    if label == "discover":
        found = discover(rows, y, seed=seed)
    else:
        model = METHODS[RIVALS[label]](n_classes=len(np.unique(labels[split.train])), random_state=seed)  # type: ignore[call-arg]
        model.fit(rows, y).discover(rows, y)
        found = model.discovery_.clusters
    scores: dict[str, Any] = {"label": label, "cpu_seconds": round(time.process_time() - start, 1)}
    groups, confidence = found.groups[y < 0], found.confidence[y < 0]
    named = groups < found.n_seen
    scores["reliability"] = reliability(confidence[named], correct_by_name(truth, groups, split.seen)[named])
    is_unknown = ~np.isin(labels[split.query], split.seen)
    if label == "discover" and 0 < is_unknown.sum() < len(is_unknown):
        signals = _novelty_signals(found, rows[y >= 0], y[y >= 0], X[split.query])
        scores |= {name: roc_auc_score(is_unknown, signal) for name, signal in signals.items()}
    return scores | collection_scores(truth, groups, confidence, split.seen)


def collection_table(runs: pd.DataFrame, by: Sequence[str] = ("dataset", "protocol", "label")) -> pd.DataFrame:
    """The mean of each score over the draws, as text."""
    return _means(runs, by, TITLES)


def published_collections(sources: Sequence[str] = (), folder: StrPath = RESULTS) -> pd.DataFrame:
    """The published runs on those of `sources` that have any, or on "all" or "none"."""
    runs = load_results("discovery-collections", folder)
    return runs if list(sources) in ([], ["all"]) else runs[runs["dataset"].isin(sources)]


class Collections:
    """Three draws of each condition. The rivals that train a network run only if they are asked for."""

    name = "collections"

    def measure(
        self, config: Config, bits: Sequence[int], labels: Sequence[str], seeds: Sequence[int], folder: StrPath
    ) -> None:
        data, _ = config.load()
        if data.inputs.ndim != 2 or data.labels.ndim != 1:
            raise ValueError(f"This study needs feature vectors with one label each, which {data.name} has not.")
        for label in labels or ["discover", "k-means", "Semi-supervised k-means"]:
            trains = label in ("ORCA", "SimGCD")  # on one draw alone, since it takes fifty times as long
            conditions = list(NAMED) if label == "discover" else ["half named"] if trains else list(NAMED)[:2]
            runs = []
            for condition, draw, seed in product(conditions, range(1 if trains else 3), seeds):
                split = collection_split(data.labels, NAMED[condition], draw)
                run = {"task": "discovery", "dataset": data.name, "protocol": condition, "split": draw, "seed": seed}
                runs.append(run | collection_run(np.asarray(data.inputs), data.labels, split, label, seed))
            publish(pd.DataFrame(runs).assign(version=kit_version()), "discovery-collections", folder)

    def tables(self) -> Tables:
        runs = published_collections().sort_values(["dataset", "protocol"], kind="stable")
        later = runs["protocol"] == "three quarters named"
        return {
            "collections": collection_table(runs[~later]),
            "novelty": _means(runs[later], ["dataset"], NOVELTY_TITLES),
        }


def _place_in_class(labels: np.ndarray) -> np.ndarray:
    return pd.Series(labels).groupby(labels).cumcount().to_numpy()


def _novelty_signals(found: Clusters, labelled: np.ndarray, y: np.ndarray, later: np.ndarray) -> dict[str, np.ndarray]:
    means = group_sums(normalize(labelled), y, found.n_seen)[0]
    controls = {"nearest_image": labelled, "nearest_mean": means}
    cosines = {name: normalize(later) @ normalize(rows).T for name, rows in controls.items()}
    return {"novelty": found.novelty(later)} | {name: -table.max(1) for name, table in cosines.items()}


def _means(runs: pd.DataFrame, by: Sequence[str], titles: dict[str, str]) -> pd.DataFrame:
    names = [", ".join(heading(name, run[name]) for name in by) for run in runs.to_dict("records")]
    groups = runs.groupby(np.array(names), sort=False)
    means = groups[list(titles)].mean().map(lambda mean: "" if np.isnan(mean) else f"{mean:.3f}")
    return means.rename(columns=titles).assign(Draws=groups.size())
