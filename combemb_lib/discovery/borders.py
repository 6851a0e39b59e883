"""Linear borders between clusters. Unlike a nearest centre, they can ignore directions that do not separate classes."""

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

GUESS_WEIGHT = 0.05  # of a row that was only clustered into a seen class, beside one that is labelled
_CHUNK = 4096


def fit_borders(rows: np.ndarray, y: np.ndarray, groups: np.ndarray, penalty: float, iterations: int) -> np.ndarray:
    """(C, d) weights of a logistic regression on the C `groups` that have rows, all of equal weight.

    y: (N,) 0..S-1 or -1. Groups 0..S-1 are the seen classes, and are learnt mostly from their labelled rows.
    These are the steps of scikit-learn's `LogisticRegression`, whose softmax is several times slower than torch's.
    """
    weights = np.where((y < 0) & (groups <= y.max()), GUESS_WEIGHT, 1)
    present, groups = np.unique(groups, return_inverse=True)
    weights /= len(present) * np.bincount(groups, weights)[groups]
    penalty /= max(len(rows), 50 * len(present))
    columns = rows, groups[:, None], weights[:, None].astype(np.float32)
    chunks = list(zip(*(torch.from_numpy(column).split(_CHUNK) for column in columns), strict=True))

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        borders = torch.from_numpy(flat).float().view(len(present), -1)
        loss, gradient = penalty * borders.square().sum() / 2, penalty * borders
        for inputs, targets, shares in chunks:
            chances = (inputs @ borders.T).log_softmax(1)
            loss -= (shares * chances.gather(1, targets)).sum()
            gradient.addmm_(chances.exp_().mul_(shares).scatter_add_(1, targets, -shares).T, inputs)
        return loss.item(), gradient.double().numpy().ravel()

    start, options = np.zeros(len(present) * rows.shape[1]), {"maxiter": iterations, "gtol": 1e-4}
    with threadpool_limits(1, "blas"):  # or SciPy's idle threads spin against torch's
        fitted = minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, options=options).x
    return fitted.reshape(len(present), -1).astype(np.float32)
