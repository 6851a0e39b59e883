from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.datasets import Dataset, SkippedFilesWarning, load_dataset

ROWS = np.arange(6)
IMAGES = Dataset(ROWS.astype(np.uint8).reshape(6, 1, 1, 1), ROWS, list("abcdef"), "rows", ROWS < 3)
FEATURES = IMAGES.with_features(ROWS[:, None].astype(np.float32))


@given(st.sampled_from([IMAGES, FEATURES]), st.lists(st.integers(0, 5)) | st.slices(6) | st.just(ROWS % 2 == 0))
def test_a_subset_keeps_its_rows_aligned(data, rows):
    part = data.subset(rows)
    assert part.inputs.ravel().tolist() == part.pictures.ravel().tolist() == part.labels.tolist() == ROWS[rows].tolist()
    assert np.array_equal(part.is_train, part.labels < 3)


def test_pictures_cannot_be_left_behind():
    with pytest.raises(ValueError, match="2 inputs but 6 pictures"):
        replace(FEATURES, inputs=FEATURES.inputs[:2], labels=ROWS[:2], is_train=None)


def test_an_npz_of_features_is_pictured_by_its_paths(tmp_path, write_images):
    files = write_images(tmp_path, "in/a.png", "b.png")
    np.savez(tmp_path / "mine.npz", features=np.eye(2), labels=[0, 1], paths=["in\\a.png", str(files[1])])
    data = load_dataset(tmp_path / "mine.npz")
    assert data.paths.tolist() == list(map(str, files)) and data.pictures[1].shape == (224, 224, 3)
    files[0].unlink()
    with pytest.warns(SkippedFilesWarning, match="1 of the `paths`.*a.png"):
        assert load_dataset(tmp_path / "mine.npz").pictures is None
