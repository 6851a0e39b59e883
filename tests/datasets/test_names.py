"""One rule, whichever way the labels arrive."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import Subset
from torchvision.datasets import ImageFolder

from combemb_lib.datasets import (
    LabelWarning,
    class_ids,
    encode_labels,
    load_dataset,
    means_unlabelled,
    name_key,
    number_classes,
    warn_if_all_labelled,
    write_sheet,
)

PILES = ["_unlabeled", "no_label", "Unsorted", "unknown", "test", "-1", "unlabelled", "00 To sort", "nan"]
CLASSES = ["007", "7", "NA", "none", "other", "unknown_sticks", "test tube", "1.0"]
ROUTES = ["folder", "csv", "xlsx", "ImageFolder", "Subset", "list", "array", "Series", "category", "npz", "files"]


@pytest.fixture
def source_of(tmp_path, write_images):
    """What to load so that these names arrive by this route."""

    def source(route, names):
        files = write_images(tmp_path / "in", *(f"{name}/{row}.png" for row, name in enumerate(names)))
        features = np.eye(len(names))
        if route in ("csv", "xlsx"):
            write_sheet(tmp_path / f"a.{route}", ["path", "label"], zip(map(str, files), names, strict=True))
        np.savez(tmp_path / "a.npz", features=features, labels=names)
        return {
            "folder": tmp_path / "in",
            "ImageFolder": ImageFolder(tmp_path / "in"),
            "Subset": Subset(ImageFolder(tmp_path / "in"), range(len(names))),
            "list": (features, names),
            "array": (features, np.array(names)),
            "Series": (features, pd.Series(names, dtype="string")),
            "category": (features, pd.Series(names, dtype="category")),
            "files": (files, names),
        }.get(route, tmp_path / f"a.{route}")

    return source


def sizes(data):
    return {name: int(np.sum(data.labels == label)) for label, name in [*enumerate(data.class_names), (-1, "")]}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_agrees(source_of, route):
    spellings = ["red kite", "red kite", "Red_Kite", "red  kite", "red\u00a0kite"]
    spellings += ["caf\u00e9", "caf\u00e9", "cafe\u0301"]
    with pytest.warns(LabelWarning) as caught:
        data = load_dataset(source_of(route, PILES + CLASSES + spellings))
    assert sizes(data) == dict.fromkeys(CLASSES, 1) | {"red kite": 5, "caf\u00e9": 3, "": len(PILES)}
    notices = " ".join(str(each.message) for each in caught)
    assert "'Unsorted' (1)" in notices and "'Red_Kite'" in notices and "'unlabelled'" not in notices


@pytest.mark.skipif(os.name == "nt" or os.uname().sysname == "Darwin", reason="folders differ only in case")
@pytest.mark.parametrize("route", ROUTES)
def test_a_user_overrules_the_rule_and_hears_nothing(source_of, route):
    source = source_of(route, ["unknown", "test", "Aa", "aa", "Inbox"])
    with warnings.catch_warnings(action="error", category=LabelWarning):
        data = load_dataset(source, keep_names=["unknown", "test", "Aa"], unlabelled="inbox")
    assert sizes(data) == {"unknown": 1, "test": 1, "Aa": 1, "aa": 1, "": 1}
    with pytest.raises(ValueError, match="'inbx', which no row has. Did you mean 'Inbox'"):
        load_dataset(source, unlabelled=["inbx"])


def test_fit_follows_the_rule():
    with pytest.warns(LabelWarning):
        classes, labels = encode_labels(["wren", "Wren", "wren", "#N/A", "Unsorted", None, "A", "a"], 8)
    assert (classes.tolist(), labels.tolist()) == (["A", "a", "wren"], [2, 2, 2, -1, -1, -1, 0, 1])


@pytest.mark.parametrize("text", ["#N/A", "n/a", "#REF!", "-1.0", " ", "?", "<NA>", "birds/unknown", "\u200b"])
def test_missing_values(text):
    assert means_unlabelled(text)


def test_which_spellings_are_one_class():
    for first, second in [("12", "12.0"), ("Larus sp.", "larus sp"), ("ｗｒｅｎ", "wren"), ("wren\u200b ", "wren")]:
        assert name_key(first) == name_key(second)
    for first, second in [("1.10", "1.1"), ("7", "007"), ("B-", "B"), ("A_", "a"), ("café", "cafe"), ("10", "1")]:
        assert name_key(first) != name_key(second)


def test_classes_with_ids_lose_their_pile_but_are_never_merged(tmp_path):
    np.savez(tmp_path / "a.npz", features=np.eye(4), labels=[2, 1, 0, -1], class_names=["crane", "unsorted", "crane"])
    with pytest.warns(LabelWarning):
        data = load_dataset(tmp_path / "a.npz")
    assert (data.class_names, data.labels.tolist()) == (["crane", "crane"], [1, -1, 0, -1])


@pytest.mark.filterwarnings("ignore::combemb_lib.datasets.LabelWarning")
@given(st.lists(st.text("aAb _\u00a0?", max_size=4)))
def test_numbering_ignores_the_order_of_rows_and_is_settled_at_once(names):
    labels, class_names = number_classes(names)
    backwards, same_names = number_classes(names[::-1])
    assert same_names == class_names == number_classes(class_names)[1] and np.array_equal(backwards[::-1], labels)


def test_a_pile_with_an_unusual_name_is_pointed_out():
    with pytest.warns(LabelWarning, match="Nothing in arrays is unlabelled.*'camera roll'.*`unlabelled`"):
        warn_if_all_labelled(load_dataset(np.eye(3), ["cat", "camera roll", "camera roll"]))
    with warnings.catch_warnings(action="error"):
        warn_if_all_labelled(load_dataset(np.eye(3), ["cat", "dog", ""]))


def test_classes_are_chosen_by_id_or_name():
    folders = sorted(map(str, range(12)))
    assert [folders[each] for each in class_ids(folders, ["2", "3", 1])] == ["2", "3", "1"]
    assert class_ids(["Red kite", "wren"], ["red_kite", np.int64(1)]) == [0, 1]
    assert class_ids(["007", "205"], [205, "7"]) == [1, 0]
    for chosen, message in [(2, "2 is ambiguous.*'10'"), (12, "no class 12"), ("ten", "no class"), (1.5, "not by")]:
        with pytest.raises(ValueError, match=message):
            class_ids(folders, [chosen])
