import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def data_folder(tmp_path_factory, monkeypatch):
    """Empty caches for each test."""
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("COMBEMB_DATA", str(folder))
    return folder


@pytest.fixture
def write_images():
    """Write a different small picture under each name."""

    def write(folder, *names):
        for number, name in enumerate(names):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.random.default_rng(number).integers(256, size=(8, 8, 3), dtype="u1")).save(folder / name)
        return [folder / name for name in names]

    return write
