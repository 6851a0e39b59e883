import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse import csr_array

from combemb_lib.datasets import SkippedFilesWarning, check_inputs, count_shared_items, encode_labels, load_dataset

X = np.arange(12.0).reshape(4, 3)
IMAGES = np.random.default_rng(0).integers(256, size=(4, 5, 6, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "features",
    [X.tolist(), X.astype(object), pd.DataFrame(X).astype("Float64"), torch.tensor(X, requires_grad=True).bfloat16()],
)
def test_features_in_any_usual_form(features):
    assert check_inputs(features).dtype == np.float32 and np.array_equal(check_inputs(features), X)


@pytest.mark.parametrize("check", [check_inputs, load_dataset])
@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (X[0], "Reshape your data"),
        (X[:0], "0 sample"),
        (X[:, :0], "0 feature"),
        ([], "2D array"),
        (X + 1j, "Complex"),
        (csr_array(X), "Sparse"),
        (np.where(X == 7, np.inf, X), "infinite values in 1 rows, first in row 2"),
        (X * 1e300, "infinite"),
        (pd.DataFrame({"a": [1, None], "b": [1, 2]}, dtype="Int64"), "NaN"),
        (pd.DataFrame({"a": [1, 2], "b": ["cat", "dog"]}), "cat"),
        ([IMAGES[0], IMAGES[1, :2]], "differ in shape"),
        (IMAGES[0], r"X\[None\]"),
        (IMAGES[..., :2], "1 or 3 channels"),
        (IMAGES / 79 - 0.42, "without normalising"),
        (IMAGES.astype(np.uint16) * 257, "0 to 255"),
        (pd.Series(["a.png", None]), "row 1"),
    ],
)
def test_fitting_and_loading_refuse_the_same(check, inputs, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        check(inputs)


def test_a_float_pixel_just_past_one_does_not_darken_the_rest():
    images = IMAGES / 255
    images[0, 0, 0, 0] = 1.02
    assert np.array_equal(check_inputs(images)[1:], IMAGES[1:])


def test_one_picture_is_a_query_of_the_fitted_shape_however_it_is_given(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(IMAGES[0]).save(path := tmp_path / "a.png", exif=exif)
    expected = np.asarray(check_inputs(path, (9, 7, 1)))
    assert expected.shape == (1, 9, 7, 1)
    for query in (Image.open(path), [Image.open(path)], tmp_path.glob("*.png"), check_inputs(path), expected[0]):
        assert np.array_equal(check_inputs(query, (9, 7, 1)), expected)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_a_list_of_files_keeps_its_labels_when_one_is_skipped(tmp_path, write_images, kind):
    first, second = map(str, write_images(tmp_path, "b.png", "a.png"))
    with pytest.warns(SkippedFilesWarning, match="gone.png"):
        data = load_dataset(kind([first, str(tmp_path / "gone.png"), second]), kind(["cat", "cat", "dog"]))
    assert (data.paths.tolist(), data.labels.tolist()) == ([first, second], [0, 1])


@pytest.mark.parametrize(
    "kind",
    [
        list,
        lambda y: np.array(y, float),
        lambda y: np.array(y, float)[:, None],
        lambda y: torch.tensor(np.array(y, float)),
        pd.Series,
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y, dtype="category"),
    ],
)
@given(st.lists(st.sampled_from([None, -1, 0, 3, 10]), min_size=4, max_size=4))
def test_numbers_with_gaps_and_missing_values(kind, y):
    expected = [-1 if label is None else label for label in y]
    classes, labels = encode_labels(kind(y), 4)
    assert np.append(classes, -1)[labels].tolist() == load_dataset(X, kind(y)).labels.tolist() == expected


def test_flags_with_unlabelled_rows_and_named_columns():
    data = load_dataset(X, pd.DataFrame({"sky": [1, np.nan, -1, 0], "sea": [True, None, -1, 1]}))
    assert (data.class_names, data.labels.tolist()) == (["sky", "sea"], [[1, 1], [0, 0], [0, 0], [0, 1]])


@pytest.mark.parametrize(
    ("y", "cause"),
    [([0, 1, 2, np.inf], "inf"), ([0, 1, 2, 1e30], "whole"), ([[0], [0, 1], [1], []], "lists"), ("cats", "shape")],
)
def test_bad_labels(y, cause):
    with pytest.raises(ValueError, match=cause):
        encode_labels(y, 4)


def test_copies_shared_by_queries_and_database_are_counted(tmp_path, write_images):
    assert count_shared_items(IMAGES[[0, 0, 1, 1, 0, 2]], [0, 1, 2, 3], [4, 5]) == 2
    first, second, third = write_images(tmp_path, "a.png", "b.png", "c.png")
    third.write_bytes(first.read_bytes())
    assert count_shared_items(check_inputs([first, second, third]), [0, 1], [2]) == 1
