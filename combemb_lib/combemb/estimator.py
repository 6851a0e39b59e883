"""CombEmb: Kim, Kang and Han, "Open-Set Representation Learning through Combinatorial Embedding", CVPR 2023.

The losses are reconstructed from the paper's supplement (docs/method.md). The defaults are ours, made for short
schedules; the paper's settings are the "paper" preset.
"""

import copy
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from combemb_lib.checks import check_choice, check_number
from combemb_lib.combemb import losses
from combemb_lib.combemb.head import CombinatorialMethod
from combemb_lib.combemb.metaclasses import clustered_sets, random_sets
from combemb_lib.training import Batch, Terms

_SPACES = ("combinatorial", "original")


class CombEmb(CombinatorialMethod, name="combemb"):
    """The paper's method: L_meta + alpha L_sim + beta L_cons.

    Table 1's variants are `positives_from="original"` (O->P), `anchors_from="combinatorial"` (C->C) and both (O->C).
    After `fit`, `meta_class_sets_` (M, S) holds each set's meta-class for each of `classes_`, and `pair_threshold_`
    the gamma in use.
    """

    batch_size: int = 256
    meta_classes: str = "clustering"  # or "random"
    subspace_width: int = 50  # Q
    temperature: float = 0.15  # tau
    pair_threshold: float | None = None  # gamma; None rises from 0.8 to 0.9 as the seen classes go from 10 to 40
    similarity_scale: float | None = 4.0  # kappa; None takes M, the plain dot product
    meta_weight: float = 1.0
    similarity_weight: float = 2.0  # alpha
    consistency_weight: float = 12.5  # beta
    positives_from: str = "combinatorial"  # where Eq. 5 compares rows
    anchors_from: str = "original"  # what Eq. 6 compares with pi

    takes_multi_label: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("meta_classes", self.meta_classes, ("clustering", "random"))
        check_choice("positives_from", self.positives_from, _SPACES)
        check_choice("anchors_from", self.anchors_from, _SPACES)
        check_number("subspace_width", self.subspace_width, 1)
        check_number("temperature", self.temperature, 1e-6)
        by_class_count = round(float(np.interp(len(self.classes_), (10, 40), (0.8, 0.9))), 3)
        self.pair_threshold_ = by_class_count if self.pair_threshold is None else self.pair_threshold
        check_number("pair_threshold", self.pair_threshold_, 0, 1)

    def _heads(self, width: int) -> dict[str, nn.Module]:
        size = self.n_sets_ * self.piece_width
        predictor = nn.Sequential(
            nn.Linear(size, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, size)
        )
        return {**super()._heads(width), "predictor": predictor}

    def _fit(self, inputs: Any, labels: np.ndarray) -> None:
        shape = self.n_sets_, self.n_levels_
        if self.meta_classes == "random":
            self.meta_class_sets_ = random_sets(len(self.classes_), *shape, self.seed_)
        else:
            self.class_embeddings_ = self._train_base_classifier()
            self.meta_class_sets_ = clustered_sets(self.class_embeddings_, *shape, self.subspace_width, self.seed_)
        self._sets = torch.from_numpy(self.meta_class_sets_).to(self._device)
        self._train(self._losses)

    def _train_base_classifier(self) -> np.ndarray:
        """Train an ordinary classifier on a copy of the backbone. Its (S, width) weight rows embed the classes."""
        backbone = copy.deepcopy(self.network_["backbone"])
        classifier = nn.Linear(backbone.width, len(self.classes_))
        nn.init.zeros_(classifier.weight)  # after a short stage, a random start would still dominate the rows
        network = self._place(nn.ModuleList([backbone, classifier]))
        one_hot = torch.eye(len(self.classes_), device=self._device)

        def classification(batch: Batch) -> Terms:
            targets = one_hot[batch.labels] if batch.labels.ndim == 1 else batch.labels
            logits = classifier(self._features(batch.views[0], backbone))
            return {"classification": losses.soft_cross_entropy(logits, targets)}

        batches = self._batches(size=self.batch_size // 2, labelled_share=1, n_views=1)
        # Short and slow: a converged classifier spreads its rows evenly and forgets which classes are alike.
        optimiser = self._adamw([{"params": network.parameters(), "lr": self.learning_rate / 10}])
        steps = max(self._length(batches) // 8, 1)
        self._train(classification, "classifier", batches=batches, steps=steps, network=network, optimiser=optimiser)
        return classifier.weight.detach().cpu().numpy()

    def _losses(self, batch: Batch) -> Terms:
        n_labelled = batch.n_labelled
        pieces, scores, embedding = self._forward(batch.views[0])
        with torch.no_grad():
            other_view = self._forward(batch.views[1])[2]
        spaces = {"original": pieces, "combinatorial": embedding}
        positives = losses.pseudo_positives(spaces[self.positives_from], n_labelled, self.pair_threshold_)
        scale = self.n_sets_ if self.similarity_scale is None else self.similarity_scale
        targets = losses.meta_targets(batch.labels, self._sets, self.n_levels_)
        meta = losses.meta_loss(scores[:n_labelled], targets, self.temperature)
        similarity = losses.similarity_loss(spaces[self.anchors_from][n_labelled:], embedding, positives, scale)
        consistency = losses.consistency_loss(self.network_["predictor"](embedding), other_view)
        return {
            "meta": self.meta_weight * meta,
            "similarity": self.similarity_weight * similarity,
            "consistency": self.consistency_weight * consistency,
            "watch_distinct_codes": losses.distinct_codes(scores),
            "watch_positive_share": positives.count_nonzero() / max(positives.numel(), 1),
        }
