"""The few numbers that Figures 1 and 4 are drawn from: small enough to publish, so they redraw without a model."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from combemb_lib import storage
from combemb_lib.experiments.codewords import class_codewords
from combemb_lib.experiments.runs import Result, keep, read_cached


def codeword_snapshot(result: Result) -> dict[str, Any]:
    """Figure 1's data. `codewords` (C, M) holds, set by set, the commonest digit among a class's unlabelled images.

    `meta_classes` (M, S), over the `seen` classes, and the training `history` are included if the model has them.
    """
    data, rows, model = result.data, result.split.unlabelled, result.model
    codewords = class_codewords(model.encode(data.inputs[rows]), data.labels[rows], np.arange(len(data.class_names)))
    extras = {"meta_classes": "meta_class_sets_", "history": "history_"}
    found = {key: getattr(model, name) for key, name in extras.items() if hasattr(model, name)}
    return _classes(result) | {"codewords": codewords, "map": result.scores.get("map")} | found


def tsne_snapshot(
    results: Mapping[str, Result], n_points: int = 2000, seed: int = 0, perplexity: float = 30
) -> dict[str, Any]:
    """Figure 4's data: for each title, a t-SNE map (N, 2) of that model's embedding of the same unlabelled `rows`."""
    first = next(iter(results.values()))
    if first.data.labels.ndim != 1:
        raise ValueError(f"A t-SNE map colours each image by its one class, and {first.data.name} is multi-label.")
    if len({storage.fingerprint(each.data.labels, each.split) for each in results.values()}) > 1:
        raise ValueError("The maps would show different images. Give every run the same data set, split and seed.")
    known = first.split.unlabelled[first.data.labels[first.split.unlabelled] >= 0]
    rows = np.sort(np.random.default_rng(seed).permutation(known)[:n_points])
    maps = {title: _tsne(result, rows, seed, perplexity) for title, result in results.items()}
    return _classes(first) | {"rows": rows, "labels": first.data.labels[rows], "coordinates": maps}


def _classes(result: Result) -> dict[str, Any]:
    return {"class_names": result.data.class_names, "seen": result.split.seen, "novel": result.split.novel}


def _tsne(result: Result, rows: np.ndarray, seed: int, perplexity: float) -> np.ndarray:
    embedding = normalize(result.model.transform(result.data.inputs[rows]))
    path = result.folder / f"tsne-{storage.fingerprint(embedding, seed, perplexity)}.safetensors"
    if (points := read_cached(path, "t-SNE map")) is None:
        from openTSNE import TSNE

        tsne = TSNE(perplexity=min(perplexity, (len(rows) - 1) / 3), neighbors="exact", random_state=seed)
        points = np.asarray(tsne.fit(embedding)).round(2)
        keep(partial(storage.save, path, "t-SNE map", points))
    return points
