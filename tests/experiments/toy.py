import numpy as np

from combemb_lib.datasets import Dataset


def blobs(n_classes=10, per_class=30, spread=0.5, name="blobs"):
    random = np.random.default_rng(0)
    labels = np.arange(n_classes * per_class) % n_classes
    inputs = random.normal(size=(n_classes, 16))[labels] + spread * random.normal(size=(len(labels), 16))
    return Dataset(inputs.astype(np.float32), labels, [f"class {number}" for number in range(n_classes)], name)
