"""How many classes are there?"""

import numpy as np

from combemb_lib.discovery.kmeans import Problem, search_rows, squared_distances


def estimate_class_count(embedding: np.ndarray, y: np.ndarray, seed: int = 0) -> int:
    """The number of classes, seen and novel, among the rows of `embedding` (N, D). y: (N,) 0..S-1 or -1."""
    sample = search_rows(y, 0, seed)
    search = Problem(np.asarray(embedding[sample], np.float32), y[sample], seed)
    if len(search.unlabelled) < 2:
        return search.n_seen

    def silhouette(centres: np.ndarray) -> float:
        nearest = np.sqrt(np.partition(squared_distances(search.unlabelled, centres), 1)[:, :2])
        return float(np.mean(1 - nearest[:, 0] / (nearest[:, 1] + 1e-9)))

    start = search.start(min(search.n_seen + 20, len(search.unlabelled) // 8))
    return len(max(search.prune(start, max(search.n_seen, 2)), key=silhouette))
