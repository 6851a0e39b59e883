"""How many actions does it take to sort a collection? A simulated reviewer answers, and makes no mistakes."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from combemb_lib.checks import check_choice
from combemb_lib.collection import Sorter
from combemb_lib.collection.sorter.offers import page_cost
from combemb_lib.experiments import Config, load_results, publish
from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.runs import kit_version
from combemb_lib.locations import RESULTS
from combemb_lib.storage import StrPath
from combemb_lib.studies.base import Tables

COLLECTION_SIZE, LABELS_EACH, PAGE_SIZE = 3000, 5, 24
GOALS = np.arange(50, 96) / 100  # shares of the images that have the right name
GIVE_UP = 4  # actions an image


class PageSorter(Protocol):
    @property
    def suggestions(self) -> np.ndarray: ...

    def next_page(self, size: int) -> tuple[np.ndarray, int]: ...

    def answer(self, name: int, yes: np.ndarray, no: np.ndarray) -> None: ...


class PredictAndValidate:
    """The control: a logistic regression, refitted every ten pages, shows the class with the likeliest full page."""

    def __init__(self, features: np.ndarray, y: np.ndarray) -> None:
        self._rows, self._y, self._pages = normalize(features - features.mean(0)), y.copy(), 0
        self._unticked: dict[int, list[int]] = {}
        self._refit()

    @property
    def suggestions(self) -> np.ndarray:
        best = np.where(self._chances.any(1), self._names[self._chances.argmax(1)], -1)
        return np.where(self._y < 0, best, self._y)

    def next_page(self, size: int) -> tuple[np.ndarray, int]:
        rest = pd.DataFrame({"name": self.suggestions, "chance": self._chances.max(1)})[self._y < 0]
        pages = rest.sort_values("chance", ascending=False).groupby("name").head(size)
        name = pages.groupby("name")["chance"].sum().idxmax()
        return pages.index[pages["name"] == name].to_numpy(), int(name)

    def answer(self, name: int, yes: np.ndarray, no: np.ndarray) -> None:
        self._y[yes], self._pages = name, self._pages + 1
        self._unticked.setdefault(name, []).extend(no)
        self._chances[np.ix_(no, self._names == name)] = 0
        if self._pages % 10 == 0:
            self._refit()

    def _refit(self) -> None:
        model, known = LogisticRegression(alpha=1 / 30, class_weight="balanced", tol=1e-3), self._y >= 0
        self._names = model.fit(self._rows[known], self._y[known]).classes_
        self._chances = model.predict_proba(self._rows)
        for name, rows in self._unticked.items():
            self._chances[rows, self._names.searchsorted(name)] = 0


SORTERS: dict[str, Callable[[np.ndarray, np.ndarray], PageSorter]] = {
    "Sorter": Sorter,
    "Predict and validate": PredictAndValidate,
}


def draw_collection(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A random sample of the labelled rows, and its y: a few labels for each of a random half of the classes."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(labels >= 0))[:COLLECTION_SIZE]
    truth, classes = pd.Series(labels[rows]), np.unique(labels[rows])
    is_named = truth.isin(rng.permutation(classes)[: max(len(classes) // 2, 2)])
    return rows, np.where(is_named & (truth.groupby(truth).cumcount() < LABELS_EACH), truth, -1)


def simulate_sorting(sorter: PageSorter, truth: np.ndarray, goal: float = GOALS[-1]) -> pd.DataFrame:
    """Answer pages until the share `goal` of the rows is rightly named, confirmed or suggested.

    The reviewer names a page after its commonest class. Returns the totals at the start and after each page.
    """
    actions, shown, history = 0, 0, []
    while True:
        history.append((actions, shown, right := np.mean(sorter.suggestions == truth)))
        if right >= goal or actions >= GIVE_UP * len(truth):
            return pd.DataFrame(history, columns=["actions", "shown", "right"])
        rows, offer = sorter.next_page(PAGE_SIZE)
        commonest = pd.Series(truth[rows]).mode().to_numpy()
        name = offer if offer in commonest else int(commonest[0])
        is_ticked = truth[rows] == name
        sorter.answer(name, yes=rows[is_ticked], no=rows[~is_ticked])
        actions, shown = actions + page_cost(len(rows), is_ticked.sum(), name != offer), shown + len(rows)


def load_sorting(datasets: Sequence[str] = (), folder: StrPath = RESULTS) -> pd.DataFrame:
    """The published simulations. `actions` holds the actions an unlabelled image at which each of `GOALS` was met."""
    runs = load_results("sorting", folder, datasets)
    return runs.assign(goals=[GOALS[: len(actions)] for actions in runs["actions"]])


class Sorting:
    """The study. Each seed draws a collection."""

    name = "sorting"

    def measure(
        self, config: Config, bits: Sequence[int], labels: Sequence[str], seeds: Sequence[int], folder: StrPath
    ) -> None:
        for label in labels:
            check_choice("A row of the sorting study", label, SORTERS)
        data, _ = config.load()
        if data.labels.ndim != 1:
            raise ValueError(f"Sorting gives each image one name, and {data.name} is multi-label.")
        for seed in seeds:
            rows, y = draw_collection(data.labels, seed)
            features = np.asarray(data.inputs[rows], np.float32).reshape(len(rows), -1)
            draw = {"dataset": data.name, "seed": seed, "images": len(rows), "version": kit_version()}
            runs = [draw | _run(label, features, data.labels[rows], y) for label in labels or SORTERS]
            publish(pd.DataFrame(runs), self.name, folder)

    def tables(self) -> Tables:
        runs = load_sorting()
        runs["cost"] = [actions[-1] if len(actions) == len(GOALS) else np.inf for actions in runs["actions"]]
        runs["Data"] = [heading("dataset", name) for name in runs["dataset"]]
        groups = runs.groupby(["Data", "label"])
        cost = groups["cost"].agg(lambda cost: f"{cost.mean():.2f} ({cost.min():.2f}–{cost.max():.2f})").unstack()
        shown = groups["shown"].mean().map("{:.1f}".format).unstack()
        table = {"Draws": groups.size()[:, "Sorter"]} | {f"Actions: {label}": cost[label] for label in SORTERS}
        table["Images seen: Sorter / control"] = shown[list(SORTERS)].agg(" / ".join, axis=1)
        table["`expected_wrong` at the end"] = groups["expected_wrong"].mean()[:, "Sorter"].map("{:.1%}".format)
        return {"sorting": pd.DataFrame(table)}


def _run(label: str, features: np.ndarray, truth: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    sorter, unlabelled = SORTERS[label](features, y), max(np.sum(y < 0), 1)
    history = simulate_sorting(sorter, truth)
    met = history["right"].cummax().searchsorted(GOALS)
    return {
        "label": label,
        "actions": history["actions"].to_numpy()[met[met < len(history)]] / unlabelled,
        "shown": history["shown"].iloc[-1] / unlabelled,
        "pages": len(history) - 1,
        "expected_wrong": getattr(sorter, "expected_wrong", np.nan) / len(y),
    }
