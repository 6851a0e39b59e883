"""`load_dataset`: one door for every kind of source."""

from pathlib import Path
from typing import Any

import numpy as np

from combemb_lib.datasets.arrays import from_arrays, read_npz
from combemb_lib.datasets.dataset import Dataset


def load_dataset(source: Any = "digits") -> Dataset:
    """Load digits or an .npz file."""
    if source == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return from_arrays(np.round(digits.images * 255 / 16), digits.target, name="digits")
    return read_npz(Path(source).expanduser())
