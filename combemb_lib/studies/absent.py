"""A truly open set: classes that training never met, and that first arrive in the index."""

import time
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from combemb_lib.experiments import Config, load_results, named_rows, publish
from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.runs import kit_version
from combemb_lib.locations import RESULTS
from combemb_lib.methods import CodeMethod
from combemb_lib.retrieval import mean_average_precision
from combemb_lib.storage import StrPath
from combemb_lib.studies.base import Tables

ROWS = ["PCA, random rotation", "OPQ", "PQ, byte pieces", "GPQ", "CombEmb", "CombEmbPlus", "CombEmbPlus, class first"]
TITLES = {"map": "Novel classes, mAP", "absent_map": "Absent classes, mAP", "nearest_found": "Nearest image in top 10"}
MOST_ROWS, MOST_QUERIES = 15_000, 1000


class OpenSplit(NamedTuple):
    """Row numbers. Of the classes, half are seen, a quarter novel and a quarter absent."""

    labelled: np.ndarray
    unlabelled: np.ndarray  # the database, without the absent classes
    database: np.ndarray
    query: np.ndarray  # of novel and of absent classes
    absent: np.ndarray  # the classes


def absent_split(labels: np.ndarray, seed: int = 0) -> OpenSplit:
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.unique(labels[labels >= 0]))
    if len(classes) < 4:
        raise ValueError(f"Seen, novel and absent classes need at least four in all, but there are {len(classes)}.")
    novel, absent = np.split(classes[: len(classes) // 4 * 2], 2)
    outside, database = np.array_split(rng.permutation(np.flatnonzero(labels >= 0))[:MOST_ROWS], 2)
    is_query = np.isin(labels[outside], [novel, absent])
    unlabelled = database[~np.isin(labels[database], absent)]
    return OpenSplit(outside[~is_query], unlabelled, database, outside[is_query][:MOST_QUERIES], absent)


def absent_scores(model: CodeMethod, X: np.ndarray, labels: np.ndarray, split: OpenSplit) -> dict[str, float]:
    """Fit `model` and give the three `TITLES`. The nearest image is that by the cosine of the centred features."""
    model.fit(X[np.r_[split.labelled, split.unlabelled]], np.r_[labels[split.labelled], [-1] * len(split.unlabelled)])
    queries, database = X[split.query], X[split.database]
    index, centre = model.build_index(database), database.mean(0)
    scores, is_absent = index.scores(queries), np.isin(labels[split.query], split.absent)
    nearest = ((queries - centre) @ normalize(database - centre).T).argmax(1)

    def class_score(chosen: np.ndarray) -> float:
        return mean_average_precision(scores[chosen], labels[split.query[chosen]], labels[split.database])

    found = (index.search(queries, 10)[1] == nearest[:, None]).any(1).mean()
    return {"map": class_score(~is_absent), "absent_map": class_score(is_absent), "nearest_found": float(found)}


def absent_table(folder: StrPath = RESULTS) -> pd.DataFrame:
    """Each published row's three scores, as means of the draws, with a column a data set and code length."""
    runs = load_results("absent", folder)
    sources = [f"{heading('dataset', run['dataset'])}, {run['bits']:.0f} bits" for run in runs.to_dict("records")]
    means = runs.groupby(["label", np.array(sources)])[list(TITLES)].mean()
    cells = means.apply(lambda cell: " / ".join(f"{score:.3f}" for score in cell), axis=1).unstack(fill_value="")
    return cells.sort_index(key=lambda labels: labels.map([*ROWS, *labels].index)).rename_axis(None)


class Absent:
    """Three draws of the classes, at 48 bits."""

    name = "absent"

    def measure(
        self, config: Config, bits: Sequence[int], labels: Sequence[str], seeds: Sequence[int], folder: StrPath
    ) -> None:
        data, _ = config.load()
        if data.inputs.ndim != 2 or data.labels.ndim != 1:
            raise ValueError(f"This study needs feature vectors with one label each, which {data.name} has not.")
        for label, row in named_rows(labels or ROWS).items():
            runs = []
            for length, draw, seed in product(bits or [48], range(3), seeds):
                model, start = config.replace(**row, bits=length, seed=seed).build(data), time.process_time()
                if not isinstance(model, CodeMethod):
                    raise ValueError(f"This study searches an index, but {label} makes no codes.")
                scores = absent_scores(model, np.asarray(data.inputs), data.labels, absent_split(data.labels, draw))
                run = {"task": "retrieval", "dataset": data.name, "label": label, "bits": length, "split": draw}
                cost = {"version": kit_version(), "cpu_seconds": round(time.process_time() - start, 1)}
                runs.append({**run, "seed": seed, **scores, **cost})
            publish(pd.DataFrame(runs), self.name, folder)

    def tables(self) -> Tables:
        return {"absent": absent_table()}
