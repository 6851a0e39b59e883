"""CombEmb: Kim, Kang and Han, "Open-Set Representation Learning through Combinatorial Embedding", CVPR 2023.

The defaults are ours, made for short schedules; the paper's settings are the "paper" presets.
"""

import copy
import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from combemb_lib.checks import check_choice, check_number
from combemb_lib.combemb import losses
from combemb_lib.combemb.combinatorial import CombinatorialMethod
from combemb_lib.combemb.head import Encoding
from combemb_lib.combemb.metaclasses import clustered_sets, random_sets
from combemb_lib.discovery import Clusters, discover
from combemb_lib.framework.settings import learnt
from combemb_lib.training import Batch, Terms

_SPACES = ("combinatorial", "original")


class CombEmb(CombinatorialMethod, name="combemb"):
    """The paper's method: L_meta + alpha L_sim + beta L_cons.

    After `fit`, `meta_class_sets_` (M, S) holds each set's meta-class for each of `classes_`, and `pair_threshold_`
    the gamma of the last steps. To add a term to the loss, extend `_terms`.

    Parameters
    ----------
    steps
        The length of the main stage. None takes 600. If the rows are many, it takes up to 16 a seen class, or up to
        1,800 for a backbone that trains or a code below 24 bits.
    batch_size
        Rows a step, half of them labelled. None takes 256, or 512 beyond 32 seen classes.
    meta_classes
        How the seen classes are grouped: "clustering" or "random".
    subspace_width
        Q: how many dimensions of the class embeddings each clustering sees.
    temperature
        tau, of the meta-class loss.
    pair_threshold
        gamma: the cosine from which two rows count as one class. None sets it afresh from each batch.
    similarity_scale
        kappa, which multiplies the cosines in the similarity loss. "auto" takes 1 + 1.5 ln S for S seen classes: too
        much breaks a class apart, and too little merges classes. None takes M, the plain dot product.
    meta_weight
        The weight of the meta-class loss.
    similarity_weight
        alpha, the weight of the similarity loss. None takes 15 / kappa, so that its pull does not depend on kappa.
    consistency_weight
        beta, the weight of the consistency loss.
    positives_from
        Where Eq. 5 compares rows: "combinatorial" (pi), or "original" (z), as in Table 1's O→P and O→C.
    anchors_from
        What Eq. 6 compares with pi: "original" (z), or "combinatorial" (pi), as in Table 1's C→C and O→C.
    """

    steps: int | None = None  # type: ignore[assignment]
    batch_size: int | None = None  # type: ignore[assignment]
    learning_rate: float = 4e-3
    meta_classes: str = "clustering"
    subspace_width: int = 50
    temperature: float = 0.15
    pair_threshold: float | None = None
    similarity_scale: float | str | None = "auto"
    meta_weight: float = 1.0
    similarity_weight: float | None = None
    consistency_weight: float = 12.5
    positives_from: str = "combinatorial"
    anchors_from: str = "original"

    class_embeddings_: np.ndarray | None = learnt()
    meta_class_sets_: np.ndarray = learnt()
    pair_threshold_: float | None = learnt()

    takes_multi_label: ClassVar[bool] = True
    collapse_advice: ClassVar[str] = "Lower learning_rate or consistency_weight, or raise pair_threshold"

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        shape = self.n_sets_, self.n_levels_
        if self.meta_classes == "random":
            self.class_embeddings_ = None
            self.meta_class_sets_ = random_sets(len(self.classes_), *shape, self.seed_)
        else:
            self.class_embeddings_ = self._train_base_classifier(inputs, labels)
            self.meta_class_sets_ = clustered_sets(self.class_embeddings_, *shape, self.subspace_width, self.seed_)
        self._sets = torch.from_numpy(self.meta_class_sets_).to(self._device)
        batches = self._batches(inputs, labels, size=self.batch_size or (256 if len(self.classes_) <= 32 else 512))
        epochs = self._length(batches) / batches.steps_per_epoch
        self._trust = float(np.interp(epochs, (10, 100), (1, 0.7)))  # labelled rows met so often are known by heart
        self._train(self._losses, batches=batches)
        self.pair_threshold_ = self.history_[-1].get("pair_threshold", self.pair_threshold)

    def _losses(self, batch: Batch) -> Terms:
        first = self._forward(batch.views[0])
        with torch.no_grad():
            second = self._forward(batch.views[1])
        return self._terms(batch, first, second)

    def _terms(self, batch: Batch, first: Encoding, second: Encoding) -> Terms:
        """Eq. 8, from the two views. The batch lists its n labelled rows first; `second` has no gradient."""
        n, (subvectors, scores, embedding) = batch.n_labelled, first
        spaces = {"original": subvectors, "combinatorial": embedding}

        targets = losses.meta_targets(batch.labels, self._sets, self.n_levels_)
        meta = losses.meta_loss(scores[:n], targets, self.temperature)

        compared, watched = spaces[self.positives_from], {}
        gamma: float | Tensor | None = self.pair_threshold
        if gamma is None:
            gamma = watched["watch_pair_threshold"] = losses.adaptive_threshold(compared, batch.labels, self._trust)
        positives = losses.pseudo_positives(compared, n, gamma)
        similarity = losses.similarity_loss(spaces[self.anchors_from][n:], embedding, positives, self._kappa())

        consistency = losses.consistency_loss(self.network_["predictor"](embedding), second.embedding)
        return {
            "meta": self.meta_weight * meta,
            "similarity": self._alpha() * similarity,
            "consistency": self.consistency_weight * consistency,
            "watch_distinct_codes": losses.distinct_codes(scores),
            "watch_positive_share": positives.count_nonzero() / max(positives.numel(), 1),
            **watched,
        }

    def _kappa(self) -> float:
        if isinstance(self.similarity_scale, str):
            return 1 + 1.5 * math.log(len(self.classes_))
        return self.n_sets_ if self.similarity_scale is None else self.similarity_scale

    def _alpha(self) -> float:
        return 15 / max(self._kappa(), 1) if self.similarity_weight is None else self.similarity_weight

    def _usual_steps(self, n_rows: int) -> int:
        learns_slowly = len(self.network_shape_) == 3 or self.bits < 24  # a backbone that trains, or a short code
        wanted = max(16 * len(self.classes_), 1800 if learns_slowly else 0)
        return max(600, min(wanted, n_rows // 32))

    def _heads(self, width: int) -> dict[str, nn.Module]:
        size = self.n_sets_ * self.piece_width
        predictor = nn.Sequential(
            nn.Linear(size, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, size)
        )
        return {**super()._heads(width), "predictor": predictor}

    def _train_base_classifier(self, inputs: Any, labels: np.ndarray) -> np.ndarray:
        """Train an ordinary classifier on a copy of the backbone. Its (S, width) weight rows embed the classes."""
        backbone = copy.deepcopy(self.network_["backbone"])
        classifier = nn.Linear(backbone.width, len(self.classes_))
        network = self._place(nn.ModuleList([backbone, classifier]))
        one_hot = torch.eye(len(self.classes_), device=self._device)

        def classification(batch: Batch) -> Terms:
            targets = one_hot[batch.labels] if batch.labels.ndim == 1 else batch.labels
            logits = classifier(self._features(batch.views[0], backbone))
            return {"classification": losses.soft_cross_entropy(logits, targets)}

        batches = self._batches(inputs, labels, size=(self.batch_size or 256) // 2, labelled_share=1, n_views=1)
        # It must converge: the rows of a barely trained one give look-alike classes nearly the same codeword.
        optimiser, steps = self._adamw(network.parameters()), max(self._length(batches) // 2, 1)
        self._train(classification, "classifier", batches=batches, steps=steps, network=network, optimiser=optimiser)
        return classifier.weight.detach().cpu().numpy()

    def _cluster(self, inputs: Any, labels: np.ndarray, n_classes: int | None) -> Clusters:
        """k-means on pi. A class has nearly one value there, so a learnt metric would only magnify noise."""
        return discover(self._embed(inputs), labels, n_classes, self.seed_, refine=False)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("meta_classes", self.meta_classes, ("clustering", "random"))
        check_choice("positives_from", self.positives_from, _SPACES)
        check_choice("anchors_from", self.anchors_from, _SPACES)
        check_number("subspace_width", self.subspace_width, 1)
        check_number("temperature", self.temperature, 1e-6)
        check_number("pair_threshold", self.pair_threshold or 0, 0, 1)
        if self.similarity_scale not in ("auto", None):
            check_number('similarity_scale, unless "auto" or None,', self.similarity_scale)
