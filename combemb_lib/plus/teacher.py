"""CombEmbPlus's teacher: how likely two training images are to share a class, seen or novel."""

import numpy as np
import torch
from torch import Tensor

from combemb_lib.discovery import semi_supervised_kmeans
from combemb_lib.discovery.borders import fit_borders
from combemb_lib.discovery.neighbours import distinct_rows, smooth
from combemb_lib.discovery.pipeline import count_groups

_CLUSTERED_ROWS = 60_000  # beyond the labelled rows that every class needs
_REDRAWS = 2


class Teacher:
    """Smooths (N, d) unit rows over their neighbours, clusters them several times, and softens the borders.

    One clustering is often wrong about a class or two, so they differ in seed and in count, from the estimated
    number of classes to 1.3 times that.
    """

    def __init__(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        n_neighbours: int,
        n_clusterings: int,
        seed: int,
        device: torch.device,
    ) -> None:
        smoothed = smooth(rows, labels, n_neighbours, seed) if n_neighbours else rows
        self.rows, self.smoothed, self.labels = (torch.from_numpy(each).to(device) for each in (rows, smoothed, labels))
        self.classifiers: list[Tensor] = []  # each (d, clusters)
        sample = np.random.default_rng(seed).permutation(distinct_rows(smoothed, labels))
        sample = np.union1d(sample[:_CLUSTERED_ROWS], np.unique(labels, return_index=True)[1])
        rows, smoothed, labels = rows[sample], smoothed[sample], labels[sample]
        self.n_classes = count_groups(smoothed, labels, seed)
        counts = np.geomspace(self.n_classes, 1.3 * self.n_classes, n_clusterings).round().astype(int)
        most = labels.max() + 1 + (labels < 0).sum()  # the seen classes, and a cluster for each unlabelled row
        for which, count in enumerate(counts.clip(max=most)):
            groups = semi_supervised_kmeans(smoothed, labels, count, seed + which).groups
            for _ in range(_REDRAWS):  # on the rows as they were: smoothing blurs the very ones that lie at a border
                weights = fit_borders(rows, labels, groups, penalty=2, iterations=10).T
                groups = np.where(labels < 0, (rows @ weights).argmax(1), labels)
            self.classifiers.append(torch.from_numpy(2 * weights).to(device))  # the penalty leaves them too unsure

    def affinity(self, positions: Tensor) -> Tensor:
        """(B, B): the chance that two rows fall in one cluster, plus a little for being close."""
        rows, smoothed, labels = self.rows[positions], self.smoothed[positions], self.labels[positions, None]
        affinity = 0.1 * (8 * (smoothed @ smoothed.T - 1)).exp()
        if not self.classifiers:
            return affinity
        memberships = []
        for classifier in self.classifiers:
            known = labels == torch.arange(classifier.shape[1], device=labels.device)
            memberships.append(torch.where(labels >= 0, known.float(), (rows @ classifier).softmax(1)))
        together = torch.cat(memberships, 1)
        return affinity.addmm(together, together.T, alpha=1 / len(memberships))
