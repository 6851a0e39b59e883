"""CombEmbPlus, this kit's own extension. It is not the paper's method.

It keeps CombEmb's additive search. A teacher clusters all the rows, a network learns those clusters and corrects
them, and a code stores an image's cluster together with its look.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.checks import check_number
from combemb_lib.combemb.metaclasses import MAX_BITS
from combemb_lib.datasets.inputs import Inputs, encode_labels
from combemb_lib.discovery import Clusters, discover
from combemb_lib.discovery.metric import Metric, learn_metric
from combemb_lib.discovery.network import distillation_loss, guess_weights
from combemb_lib.discovery.pipeline import METRIC_WIDTH
from combemb_lib.framework.base import CodeMethod, Method
from combemb_lib.framework.neural import NeuralMethod
from combemb_lib.framework.settings import learnt
from combemb_lib.plus.coder import TRAINING_ROWS, Coder
from combemb_lib.plus.teacher import cluster_several_ways
from combemb_lib.training import Batch, Terms
from combemb_lib.training.augment import ON_FEATURES

_INPUT_SCALE = 8  # unit vectors would be faint for the adapter
_PLENTY_OF_ROWS = 80  # a class, for the network to correct its teacher. With fewer it dissolves small classes
_CHUNK = 8192


class CombEmbPlus(NeuralMethod, CodeMethod, name="combemb+"):
    """Codes that rank by the chance of sharing a class, and then by look. It needs no tuning and no class count.

    On fixed features, given or from a frozen backbone, one teacher serves throughout. With a backbone that trains,
    as on small images, it alternates between clustering the backbone's features and training it.
    After `fit`, `n_classes_` is the estimated number of classes.

    Parameters
    ----------
    steps
        The length of training. None takes 200 to 600 for feature vectors, by their number, and 800 for images.
    batch_size
        Rows a step. None takes 512 feature vectors or 128 images.
    class_weight
        What sharing a class adds to a search score, beside the closeness of two looks. Raise it to find more of a
        class that training met; lower it to find the nearest images, and classes that come later. None takes about 0.5
        from 48 bits up. A shorter code, or one for hundreds of classes, has no room for both, and takes up to 4.
    use_labels
        False trains as if no row had a label.
    use_metric
        Learn a metric on fixed features before teaching. False leaves the features' own.
    n_neighbours
        How many nearest neighbours smooth each row before the classes are counted; 0 for none.
    n_clusterings
        How many clusterings the network learns. With 0 it learns the seen classes alone. Beyond 333 classes it takes
        fewer, down to one.
    noise
        A view of a feature vector adds noise of this length, as a share of the vector's.
    rounds
        With a backbone that trains: how many teachers share the steps.
    backbone_rate
        With a backbone that trains: its learning rate, as a multiple of `learning_rate`.
    """

    steps: int | None = None  # type: ignore[assignment]
    batch_size: int | None = None  # type: ignore[assignment]
    learning_rate: float = 0.004
    frozen_views: int = 1
    class_weight: float | None = None
    use_labels: bool = True
    use_metric: bool = True
    n_neighbours: int = 7
    n_clusterings: int = 4
    noise: float = 0.7
    rounds: int = 4
    backbone_rate: float = 0.125

    n_classes_: int = learnt()
    cluster_counts_: list[int] = learnt()
    metric_: Metric | None = learnt()  # on the features of a backbone that trains
    coder_: Coder = learnt()

    takes_multi_label: ClassVar[bool] = True

    @property
    def needs_labels(self) -> bool:  # type: ignore[override]
        return self.use_labels

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        labels, on_features = self._usable(labels), inputs.ndim == 2
        size = self.batch_size or (512 if on_features else 128)
        options: dict[str, Any] = {"size": size, "labelled_share": None, "n_views": 1}
        if on_features and self.augment not in ON_FEATURES:
            options["augment"] = ON_FEATURES["none"]  # `_losses` adds the noise
        rounds = 1 if on_features else self.rounds
        steps = max(1, self._length(self._batches(inputs, labels, size=size)) // rounds)
        for number in range(rounds):
            self._teach(self._fit_metric(inputs), labels)
            batches = self._batches(inputs, labels, **options)
            name = "main" if rounds == 1 else f"round {number + 1}"
            self._train(self._losses, name, batches=batches, steps=steps, schedule=lambda done: 1 - done)
        self._fit_metric(inputs)

        sample = np.sort(np.random.default_rng(self.seed_).permutation(len(inputs))[: TRAINING_ROWS[1]])
        rows, logits = self._describe(inputs[sample])
        self.coder_ = Coder.fit(rows, logits, self.cluster_counts_, self.class_weight, self.bits, self.seed_)
        self.n_levels_ = self.coder_.codebooks.shape[1]

    def _fit_metric(self, inputs: Any) -> np.ndarray:
        """The training rows under the metric. Fixed features have met theirs already, as the scaler.

        A backbone that trains draws each class together itself. Whitening what is left would only split classes.
        """
        if inputs.ndim == 2:
            return np.asarray(inputs)
        features = self._predict(self._features, inputs)
        self.metric_ = self._principal_axes(features)
        return self.metric_(features)

    def _teach(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Cluster the rows, and give the network a new head for those clusters."""
        clusters = cluster_several_ways(rows, labels, self.n_clusterings, self.n_neighbours, self.seed_)
        self.cluster_counts_ = (clusters.max(1) + 1).tolist()
        self.n_classes_ = self.cluster_counts_[0]
        self._corrects = self.metric_ is None and len(rows) >= _PLENTY_OF_ROWS * self.n_classes_
        self._build_network(self.network_["backbone"])
        self._clusters = torch.from_numpy(clusters).to(self._device)
        self._weights = [guess_weights(labels, groups, least=0.05).to(self._device) for groups in clusters]

    def _losses(self, batch: Batch) -> Terms:
        """Learn each clustering. If `_corrects`, a row's own prediction soon becomes its noisy copy's target."""
        view, n = batch.views[0], batch.n_labelled
        predictions: Sequence[Tensor | None] = [None] * len(self.cluster_counts_)
        if self._corrects:
            with torch.no_grad():
                predictions = self._logits(view[n:])
        if view.ndim == 2:
            view = view + self.noise / view.shape[1] ** 0.5 * torch.randn_like(view)
        heads = zip(self._logits(view), self._clusters[:, batch.rows], predictions, self._weights, strict=True)
        losses = [distillation_loss(*head, n, batch.progress) for head in heads]
        return {"clusters": torch.stack(losses).mean()}

    def _hidden(self, view: Tensor) -> Tensor:
        return self._features(_INPUT_SCALE * view if view.ndim == 2 else view)

    def _logits(self, view: Tensor) -> Sequence[Tensor]:
        return self.network_["head"](self._hidden(view)).split(self.cluster_counts_, 1)

    def _describe(self, inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        """What the coder reads: the rows under the metric, and their logits."""
        hidden = self._predict(self._hidden, inputs)
        rows = self.metric_(hidden) if self.metric_ else np.asarray(inputs)
        return rows, self._predict(self.network_["head"], hidden)

    def _in_chunks(self, function: Callable[..., np.ndarray], inputs: Any) -> np.ndarray:
        starts = range(0, len(inputs), _CHUNK)
        return np.concatenate([function(*self._describe(inputs[start : start + _CHUNK])) for start in starts])

    def _embed(self, inputs: Any) -> np.ndarray:
        return self._in_chunks(self.coder_.embed, inputs)

    def _encode(self, inputs: Any) -> np.ndarray:
        return self._in_chunks(self.coder_.encode, inputs)

    def _score_tables(self, inputs: Any) -> np.ndarray:
        return self._in_chunks(self.coder_.score_tables, inputs)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("bits", self.bits, 1, MAX_BITS)
        check_number("rounds", self.rounds, 1)

    def _usable(self, labels: np.ndarray) -> np.ndarray:
        """The teacher puts a row in one class, so of multi-label rows it trusts those with a single label."""
        if not self.use_labels:
            return np.full(len(labels), -1)
        if labels.ndim == 1:
            return labels
        return encode_labels(np.where(labels.sum(1) == 1, labels.argmax(1), -1), len(labels))[1]

    def _fit_scaler(self, features: np.ndarray, labels: np.ndarray) -> Metric:
        if not self.use_metric:
            return self._principal_axes(features)
        return learn_metric(features, self._usable(labels), self.n_neighbours > 0, self.seed_).narrowed(METRIC_WIDTH)

    def _principal_axes(self, features: np.ndarray) -> Metric:
        return learn_metric(features, np.full(len(features), -1), False, self.seed_).narrowed(METRIC_WIDTH)

    def _size_heads(self, backbone: Any, inputs: Any, labels: np.ndarray) -> None:
        self.cluster_counts_, self.metric_ = [1], None  # until the teacher has counted

    def _heads(self, width: int) -> dict[str, nn.Module]:
        return {"head": nn.Linear(width, sum(self.cluster_counts_))}

    def _usual_steps(self, n_rows: int) -> int:
        return 800 if len(self.network_shape_) == 3 else int(np.clip(n_rows // 64, 200, 600))

    def _optimiser(self, network: Any) -> torch.optim.Optimizer:
        rate = self.learning_rate * (self.backbone_rate if len(self.network_shape_) == 3 else 1)
        backbone = {"params": network["backbone"].parameters(), "lr": rate}
        return self._adamw([backbone, {"params": network["head"].parameters()}])

    def _read_to_cluster(self, X: Any) -> Inputs:
        """The backbone's own features. Discovery has no bit budget, and may meet classes that the codes never did."""
        inputs = Method._read(self, X)
        return inputs if inputs.ndim == 2 else self._predict(self._features, inputs)

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        return discover(inputs, labels, n_classes, seed=self.seed_)

    def _cluster_rows(self, inputs: Any, clusters: Clusters) -> np.ndarray:
        return inputs
