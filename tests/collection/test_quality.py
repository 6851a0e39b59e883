import numpy as np
import pytest

from combemb_lib.baselines.codes.itq import ITQ
from combemb_lib.collection import estimate_quality
from combemb_lib.datasets import load_dataset


class Swallower(ITQ):
    """Keeps every class together, but under a seen class's name."""

    def discover(self, X, y=None, n_classes=None):
        groups = super().discover(X, y, n_classes)
        return np.where(groups < len(self.classes_), groups, 0)


def blobs(size, count=4):
    rng, labels = np.random.default_rng(0), np.arange(count).repeat(size)
    return load_dataset((3 * rng.normal(size=(count, 16))[labels] + rng.normal(size=(len(labels), 16)), labels))


def test_quality_is_high_for_true_labels_and_low_for_shuffled_ones():
    data = blobs(30)
    true = estimate_quality(ITQ(bits=8), data, repeats=2)
    data.labels[:] = np.random.default_rng(0).permutation(data.labels)
    assert true["search mAP"].min() > 0.9 > 0.6 > estimate_quality(ITQ(bits=8), data, repeats=2)["search mAP"].mean()
    assert true["hidden grouped right"].min() > 0.9


def test_a_hidden_class_under_a_seen_name_is_wrong():
    quality = estimate_quality(Swallower(bits=8), blobs(30), repeats=1).iloc[0]
    assert quality["hidden grouped right"] == 0 and quality["others grouped right"] == 1


@pytest.mark.parametrize("score", ["search mAP", "hidden grouped right"])
def test_few_labels_give_a_wide_interval(score):
    few, many = (estimate_quality(ITQ(bits=8), blobs(size), repeats=1).iloc[0] for size in (5, 200))
    assert 0 <= few[f"{score}, low"] <= few[score] <= few[f"{score}, high"] + 1e-9
    assert few[f"{score}, high"] - few[f"{score}, low"] > 0.4 > 0.1 > many[f"{score}, high"] - many[f"{score}, low"]
