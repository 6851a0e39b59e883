"""What a student's own networks train on, and how they are judged."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from IPython.display import display
from matplotlib.figure import Figure
from torch import Tensor, nn

from combemb_lib.baselines.controls import Uncompressed
from combemb_lib.combemb import clustered_sets, code_shape
from combemb_lib.devices import seeded
from combemb_lib.discovery.metric import Rescaling
from combemb_lib.experiments.config import Config
from combemb_lib.experiments.presets import SMOKE_STEPS
from combemb_lib.lessons.analysis import load_single_label
from combemb_lib.lessons.sheets import plot_searches
from combemb_lib.retrieval import evaluate_codes
from combemb_lib.training import Batch, Batches
from combemb_lib.training.augment import drop

BATCH_SIZE = 128
MAX_ROWS = 2000  # of each part of the split


class Workbench:
    """`config`'s data as standardised feature vectors on the CPU, at most `MAX_ROWS` of each part of the split.

    labelled, unlabelled, queries: (N, width) tensors. y: (L,) the labelled rows' classes, from 0 to S - 1.
    sets: (M, S) meta-class sets of K meta-classes, clustered from the classes' mean features.
    truth: the hidden classes of `unlabelled`, for pictures and scores alone.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.data, self.split = data, split = load_single_label(config)
        random = np.random.default_rng(config.seed)
        labelled, unlabelled, query = map(random.permutation, (split.labelled, split.unlabelled, split.query))
        one_of_each = labelled[np.unique(data.labels[labelled], return_index=True)[1]]
        self._rows = np.union1d(labelled[:MAX_ROWS], one_of_each), unlabelled[:MAX_ROWS], query[:MAX_ROWS]
        reader = Uncompressed(device=config.device).fit(data.inputs[self._rows[0]])  # pixels, or DINOv2's features
        features = [reader.transform(data.inputs[rows]) for rows in self._rows]
        rescale = Rescaling.fit(np.concatenate(features[:2]))
        self.labelled, self.unlabelled, self.queries = (torch.from_numpy(rescale(part)) for part in features)
        self.y = torch.from_numpy(np.searchsorted(split.seen, data.labels[self._rows[0]]))
        self.truth = data.labels[self._rows[1]]
        self.seen_names = [data.class_names[label] for label in split.seen]
        self.width, self.S = self.labelled.shape[1], len(split.seen)
        self.M, self.K = code_shape(config.bits, config.overrides.get("n_meta_classes", 4), self.S)
        means = torch.stack([self.labelled[self.y == label].mean(dim=0) for label in range(self.S)])
        self.sets = torch.from_numpy(clustered_sets(means.numpy(), self.M, self.K, seed=config.seed))

    def has_database_of(self, other: "Workbench") -> bool:
        return self.data.name == other.data.name and np.array_equal(self._rows[1], other._rows[1])

    def steps(self, wanted: int) -> int:
        """`wanted`, or just a few in the smoke profile."""
        return min(wanted, SMOKE_STEPS) if self.config.profile == "smoke" else wanted

    def batches(self, steps: int) -> Iterator[Batch]:
        """A batch for each step: half labelled, half unlabelled, and in two views."""
        inputs = torch.cat([self.labelled, self.unlabelled]).numpy()
        labels = np.r_[self.y.numpy(), np.full(len(self.unlabelled), -1)]
        batches = Batches(inputs, labels, drop, size=BATCH_SIZE, device=torch.device("cpu"), seed=self.config.seed)
        for step in range(steps):
            batches.load(step, step / steps)
            yield batches.make()

    @torch.no_grad()
    def score(self, tables_of: Callable[[Tensor], Tensor]) -> dict[str, float]:
        """Search with the (N, M, K) score tables that `tables_of` gives for features."""
        tables, queries = tables_of(self.unlabelled).numpy(), tables_of(self.queries).numpy()
        codes = tables.argmax(axis=2).astype(np.uint8)
        asks = np.isin(self.truth, self.split.seen) & (np.arange(len(codes)) % 4 == 0)  # these leave the database
        return {
            "mAP, novel queries": evaluate_codes(queries, codes, self.data.labels[self._rows[2]], self.truth).map,
            "mAP, seen queries": evaluate_codes(tables[asks], codes[~asks], self.truth[asks], self.truth[~asks]).map,
            "distinct codes": len(np.unique(codes, axis=0)),
        }

    @torch.no_grad()
    def plot_search(self, tables_of: Callable[[Tensor], Tensor], k: int = 12) -> Figure:
        """The results of one query from each of the first novel classes."""
        tables, codes = tables_of(self.queries), tables_of(self.unlabelled).argmax(dim=2)
        scores = tables.flatten(1) @ nn.functional.one_hot(codes, self.K).flatten(1).T.float()
        ids = scores.argsort(descending=True, stable=True)[:, :k].numpy()
        return plot_searches(self.data, self._rows[2], self._rows[1][ids])


@dataclass
class Trial:
    """A head that a student wrote, after training. As a cell's last value, it shows its scores and a search."""

    bench: Workbench
    head: nn.Module
    finished: float = field(default_factory=time.monotonic)

    @property
    def scores(self) -> dict[str, float]:
        return self.bench.score(self._tables)

    @property
    def row(self) -> dict[str, object]:
        """The scores, with the parameters that they were measured under."""
        run = self.bench.config.describe()
        return self.scores | {name: run[name] for name in ("dataset", "bits", "split", "seed")}

    @torch.no_grad()
    def cosines(self, count: int = 256) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """Among some unlabelled images: the cosines of π and of z, their classes, and which are novel."""
        rows = np.flatnonzero(self.bench.truth >= 0)[:count]
        z, _, pi = self.head(self.bench.unlabelled[rows])
        vectors = {"π": nn.functional.normalize(pi), "z": nn.functional.normalize(z)}
        truth = self.bench.truth[rows]
        cosines = {name: (each @ each.T).numpy() for name, each in vectors.items()}
        return cosines, truth, np.isin(truth, self.bench.split.novel)

    def _tables(self, features: Tensor) -> Tensor:
        return self.head(features)[1]

    def _ipython_display_(self) -> None:
        print("; ".join(f"{name}: {round(value, 2):g}" for name, value in self.scores.items()))
        display(self.bench.plot_search(self._tables))


def try_out(
    head_class: Callable[..., nn.Module], loss: Callable[..., Tensor] | None, config: Config, steps: int = 200
) -> Trial:
    """Train a new `head_class(width, M, K)` on `loss(head, batch, sets)`. With no loss, it stays untrained."""
    bench = Workbench(config)
    steps = bench.steps(steps)
    with seeded(config.seed):
        head = head_class(bench.width, bench.M, bench.K)
        others = [weights for weights in head.parameters() if weights is not head.prototypes]
        groups: list[dict[str, Any]] = [{"params": others, "lr": 2e-3}, {"params": head.prototypes, "lr": 2e-2}]
        optimiser = torch.optim.AdamW(groups)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.05 ** (1 / steps))
        for batch in bench.batches(steps) if loss else ():
            optimiser.zero_grad()
            loss(head, batch, bench.sets).backward()  # type: ignore[misc]
            optimiser.step()
            schedule.step()
    return Trial(bench, head.eval())
