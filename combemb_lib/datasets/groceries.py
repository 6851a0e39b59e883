"""800 shop photographs that come with the kit, as DINOv2 features and thumbnails. See groceries_files/README.md."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from combemb_lib.datasets.arrays import read_npz
from combemb_lib.datasets.dataset import Dataset
from combemb_lib.datasets.names import NameRule

FOLDER = Path(__file__).with_name("groceries_files")
SIDE = 144  # of a thumbnail; a multiple of 16, so that no WebP block spans two
TILES = 20  # along each side of a mosaic


def read_groceries() -> Dataset:
    """The features as inputs, and the thumbnails as `pictures`."""
    return replace(read_npz(FOLDER / "features.npz", NameRule()), name="groceries", source_images=_thumbnails().copy())


@cache
def _thumbnails() -> np.ndarray:
    mosaics = np.stack([np.asarray(Image.open(path)) for path in sorted(FOLDER.glob("thumbnails-*.webp"))])
    return mosaics.reshape(-1, SIDE, TILES, SIDE, 3).swapaxes(1, 2).reshape(-1, SIDE, SIDE, 3)
