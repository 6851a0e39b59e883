"""The few numbers that Figures 1 and 4 are drawn from: small enough to publish, so they redraw without a model."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from combemb_lib import storage
from combemb_lib.experiments import Config, load_arrays, provenance, publish_arrays, run
from combemb_lib.experiments.codewords import class_codewords, voting_rows
from combemb_lib.experiments.headings import heading
from combemb_lib.experiments.runs import Result, keep, read_cached
from combemb_lib.locations import RESULTS
from combemb_lib.storage import StrPath
from combemb_lib.studies.base import Tables
from combemb_lib.studies.classifier import ordinary_classifier, prediction_snapshot
from combemb_lib.studies.sources import choose_sources, source_name, source_title

_POINTS_A_CLASS = 5  # that a map takes first, so that rare classes appear
_FEW_CLASSES = 20  # with more, only the codewords are published


def codeword_snapshot(result: Result) -> dict[str, Any]:
    """Figure 1's data. `codewords` (C, M) holds, set by set, the commonest subcode among a class's unlabelled images.

    `meta_classes` (M, S), over the `seen` classes, and the training `history` are included if the model has them.
    """
    data, rows, model = result.data, voting_rows(result.data.labels, result.split), result.model
    if not hasattr(model, "encode"):
        raise ValueError(f"{result.record['label']} has no codes, so its classes have no codewords.")
    codewords = class_codewords(model.encode(data.inputs[rows]), data.labels[rows], np.arange(len(data.class_names)))
    extras = {"meta_classes": "meta_class_sets_", "history": "history_"}
    found = {key: getattr(model, name) for key, name in extras.items() if hasattr(model, name)}
    return _origin([result]) | {"codewords": codewords, "map": result.scores.get("map")} | found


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
    shuffled = np.random.default_rng(seed).permutation(known)
    is_surplus = pd.Series(shuffled).groupby(first.data.labels[shuffled]).cumcount() >= _POINTS_A_CLASS
    rows = np.sort(shuffled[np.argsort(is_surplus.to_numpy(), kind="stable")[:n_points]])
    maps = {title: _tsne(result, rows, seed, perplexity) for title, result in results.items()}
    return _origin(list(results.values())) | {"rows": rows, "labels": first.data.labels[rows], "coordinates": maps}


def published_snapshots(kind: str, sources: Sequence[str] = (), folder: StrPath = RESULTS) -> dict[str, dict[str, Any]]:
    """The published "codewords", "tsne" or "classifier" snapshots of `sources`, or all, each with a `title`."""
    paths = sorted(Path(folder).glob(f"{kind}-*.json"), key=lambda path: path.stem)
    found = {path.stem.removeprefix(f"{kind}-"): load_arrays(path.stem, folder) for path in paths}
    datasets = {source: snapshot.get("dataset", source) for source, snapshot in found.items()}
    for source, snapshot in found.items():
        snapshot["title"] = heading("dataset", source_title(datasets[source], snapshot.get("preset")))
    return {source: found[source] for source in choose_sources(sources, datasets, f"{kind} snapshots")}


class Snapshots:
    """The study that publishes these, from one run on `config`'s own split."""

    name = "snapshots"

    def tables(self) -> Tables:
        return {}

    def measure(
        self, config: Config, bits: Sequence[int], labels: Sequence[str], seeds: Sequence[int], folder: StrPath
    ) -> None:
        config = config.replace(bits=bits[0] if bits else config.bits, seed=seeds[0])
        result = run(config)
        data, split = result.data, result.split
        snapshots = {"codewords": codeword_snapshot(result)}
        if len(data.class_names) <= _FEW_CLASSES:
            backbone = config.replace(method="features").build(data).backbone
            probabilities = ordinary_classifier(data, split, config.device, backbone)
            snapshots["classifier"] = prediction_snapshot(data, split, probabilities)
        rivals = [run(config.replace(dataset=data, method=name)) for name in labels or ("gpq", "kmeans-labels")]
        snapshots["tsne"] = tsne_snapshot({each.record["label"]: each for each in (*rivals, result)}, 3000)
        source = {name: result.record[name] for name in ("dataset", "preset")}
        for kind, snapshot in snapshots.items():
            publish_arrays(f"{kind}-{source_name(**source)}", snapshot | source, folder)


def _origin(results: Sequence[Result]) -> dict[str, Any]:
    """The classes, and a `note` of how the runs were made."""
    data, split, records = results[0].data, results[0].split, [result.record for result in results]
    lengths = dict.fromkeys(f"{record['bits']} bits. " for record in records if record["bits"])
    note = f"One run of {' / '.join(record['label'] for record in records)}. {''.join(lengths)}{provenance(records)}"
    return {"class_names": data.class_names, "seen": split.seen, "novel": split.novel, "note": note}


def _tsne(result: Result, rows: np.ndarray, seed: int, perplexity: float) -> np.ndarray:
    embedding = normalize(result.model.transform(result.data.inputs[rows]))
    path = result.folder / f"tsne-{storage.fingerprint(embedding, seed, perplexity)}.safetensors"
    if (points := read_cached(path, "t-SNE map")) is None:
        from openTSNE import TSNE

        tsne = TSNE(perplexity=min(perplexity, (len(rows) - 1) / 3), neighbors="exact", random_state=seed)
        points = np.asarray(tsne.fit(embedding)).round(2)
        keep(partial(storage.save, path, "t-SNE map", points))
    return points
