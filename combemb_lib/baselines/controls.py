"""The two ends that every retrieval table needs: no information at all, and no compression at all."""

import numpy as np

from combemb_lib.framework.base import Method


class Chance(Method, stored_as="chance"):
    """Every image ties with every other, so the scores are those of a random order."""

    needs_labels = False
    takes_multi_label = True

    def _fit(self, inputs: np.ndarray, labels: np.ndarray) -> None:
        pass

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        return np.ones((len(inputs), 1), np.float32)


class Uncompressed(Chance, stored_as="features"):
    """Cosine similarity of the features as they are: the backbone's if one is set, else the pixels."""

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(inputs, np.float32).reshape(len(inputs), -1)


CONTROLS = {"chance": Chance, "features": Uncompressed}
