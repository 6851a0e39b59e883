import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from combemb_lib.backbones import DINOV2
from combemb_lib.datasets import frozen_features, load_dataset
from combemb_lib.datasets.groceries import FOLDER


def test_the_files_are_small_and_carry_their_notice():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) <= 3_000_000
    assert "Marcus Klasson" in (FOLDER / "LICENSE").read_text()


def test_features_labels_and_pictures_describe_the_same_photographs():
    data = load_dataset("groceries")
    assert (data.inputs.shape, data.inputs.dtype, data.pictures.shape) == ((800, 384), np.float32, (800, 144, 144, 3))
    assert np.bincount(data.labels).tolist() == [50] * 16 and data.class_names[1] == "banana"
    assert cross_val_score(KNeighborsClassifier(), data.inputs, data.labels).mean() > 0.9
    rows = [21, 433, 799]
    again = frozen_features(data.pictures[rows], DINOV2)
    nearest = np.linalg.norm(again[:, None] - data.inputs, axis=2).argmin(1)
    assert np.array_equal(data.labels[nearest], data.labels[rows])
