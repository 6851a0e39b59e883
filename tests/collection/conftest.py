import numpy as np
import pytest
from PIL import Image

from combemb_lib.baselines.codes.itq import ITQ
from combemb_lib.collection import Collection

COLOURS = {
    "007": (250, 0, 0),
    "=2+2": (0, 250, 0),
    "new 1": (0, 0, 250),
    "yellow": (250, 250, 0),
    "cyan": (0, 250, 250),
}


@pytest.fixture
def photos(tmp_path):
    """Noisy squares of five colours. Half of the first three are in class folders; there are more yellow than cyan."""
    random = np.random.default_rng(0)
    for number, (name, colour) in enumerate(COLOURS.items()):
        for copy in range(14 - number):
            folder = tmp_path / "photos" / (name if number < 3 and copy % 2 else "unlabelled")
            folder.mkdir(parents=True, exist_ok=True)
            pixels = np.clip(colour + random.normal(0, 10, (4, 4, 3)), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{name} é,{copy}.png")
    return tmp_path / "photos"


@pytest.fixture
def model():
    return ITQ(bits=8, backbone="pixels")


@pytest.fixture
def reopen(photos, tmp_path):
    """Opens the collection afresh, as a rerun cell or a new kernel does."""
    return lambda source=photos, results="out": Collection(source, tmp_path / results, backbone="pixels")


@pytest.fixture
def collection(reopen):
    return reopen()
