"""The space in which `discover` clusters: the labels say which differences between images do not matter."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array
from sklearn.preprocessing import normalize
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from combemb_lib.storage import Storable

MAX_WIDTH = 1024  # wider rows are first cut to half this many principal components
FITTED_ROWS = 20_000


def checked_rows(embedding: ArrayLike, y: ArrayLike, n_clusters: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """`embedding` as (N, D) float32 and y as (N,) int64, or an error that says what is wrong with them."""
    rows, y = check_array(embedding, dtype=np.float32, input_name="embedding"), np.asarray(y)
    if y.shape != (len(rows),) or y.dtype.kind not in "iu" or y.min() < -1:
        raise ValueError(f"y must hold {len(rows)} integers, -1 on unlabelled rows, not {y.dtype} of shape {y.shape}.")
    classes = np.unique(y[y >= 0])
    if len(classes) and classes[-1] >= len(classes):
        missing = np.setdiff1d(np.arange(len(classes)), classes)[0]
        raise ValueError(f"No row has label {missing}. Number the seen classes 0, 1, 2, ... and label a row of each.")
    fewest, most = max(len(classes), 1), len(classes) + int((y < 0).sum())
    if n_clusters is not None and not (isinstance(n_clusters, Integral) and fewest <= int(n_clusters) <= most):
        raise ValueError(
            f"n_classes={n_clusters!r} is impossible. It counts the {len(classes)} seen classes and the novel ones, "
            f"so here it is a whole number from {fewest} to {most}."
        )
    return rows, y.astype(np.int64)


def group_sums(rows: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum (count, D) and the number (count,) of the rows in each group."""
    members = csc_array((np.ones(len(rows), np.float32), groups, np.arange(len(rows) + 1)), (count, len(rows)))
    return members @ rows, np.bincount(groups, minlength=count).astype(np.float32)


@dataclass
class Space(Storable):
    """Shrinks the directions in which labelled images vary within a class, and sorts the result by variance.

    Nothing here pulls an image towards a seen class, so novel classes gain from it too.
    """

    mean: np.ndarray  # (D,)
    axes: np.ndarray  # (D, d), the widest first

    @classmethod
    def fit(cls, rows: np.ndarray, y: np.ndarray) -> Self:
        """rows: (N, D) float32. y: (N,) 0..S-1 or -1."""
        if len(rows) > FITTED_ROWS:
            sample = np.random.default_rng(0).choice(len(rows), FITTED_ROWS, replace=False)
            rows, y = rows[sample], y[sample]
        rows = normalize(rows)
        mean = rows.mean(0)
        rows -= mean
        basis = randomized_svd(rows, MAX_WIDTH // 2, n_iter=2, random_state=0)[2].T if len(mean) > MAX_WIDTH else None
        rows = rows if basis is None else rows @ basis

        labelled, labels = rows[y >= 0], y[y >= 0]
        sums, sizes = group_sums(labelled, labels, y.max() + 1)
        residuals = labelled - sums[labels] / sizes[labels, None]
        spread, directions = np.linalg.eigh(residuals.T @ residuals)
        # Few labels give a poor covariance, so it is blended with the identity, the more the fewer they are.
        blend = 0.5 + rows.shape[1] / max(len(labels) - np.count_nonzero(sizes), 1) / 2
        axes = directions / np.sqrt(spread.clip(0) / (spread.mean() + 1e-9) + blend)
        axes = axes @ np.linalg.eigh(axes.T @ (rows.T @ rows) @ axes)[1][:, ::-1]
        return cls(mean, (axes if basis is None else basis @ axes).astype(np.float32))

    def for_classes(self, n_classes: int) -> Self:
        """Class means span fewer dimensions than there are classes. Keep those and a margin; the rest is noise."""
        return type(self)(self.mean, self.axes[:, : n_classes + 20].copy())

    def project(self, rows: np.ndarray) -> np.ndarray:
        """(N, D) -> (N, d), unit length."""
        lengths = np.sqrt(np.einsum("nd,nd->n", rows, rows))[:, None].clip(1e-12)
        return normalize(rows @ self.axes / lengths - self.mean @ self.axes)
