import os
import shutil
from pathlib import Path

import pytest

from combemb_lib.datasets import SkippedFilesWarning
from combemb_lib.datasets.sheets import write_sheet
from tests.collection.helpers import edit, labels, named, pile, rows_of, type_in

pytestmark = pytest.mark.filterwarnings("ignore:.*undo brings them back")
RELEASED = Path(__file__).parents[1] / "fixtures" / "sheets-0.1"  # written by release 0.1, for the `photos` fixture


@pytest.fixture
def sheet(collection, tmp_path):
    return collection.export(tmp_path / "sheet.csv")


@pytest.fixture(params=["in place", "moved"])
def released(request, tmp_path):
    """Its results: round 1, in whose reviewer yellow was named and cyan rejected, and round 2."""
    results = shutil.copytree(RELEASED, tmp_path / "released")
    for age, name in enumerate(["round-1/labels.csv", "round-1/reviewed-1.csv", "round-2/labels.csv"]):
        if request.param == "in place":
            (results / name).write_bytes((results / name).read_bytes().replace(b"/elsewhere", bytes(tmp_path)))
        os.utime(results / name, (age, age))
    return results


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_untouched_sheet_changes_nothing_however_old(photos, collection, tmp_path, suffix):
    collection.name(pile(photos, "cyan"), "1-2")
    sheet = collection.export(tmp_path / f"sheet{suffix}")
    collection.undo()
    collection.name(pile(photos, "yellow"), "gold")
    collection.rename("007", "red")
    assert not collection.import_sheet(sheet)
    assert not collection.import_sheet(shutil.copy(sheet, tmp_path / f"copy{suffix}"))


@pytest.mark.parametrize("columns", [None, ["path", "label"]])
def test_an_import_says_what_it_added_changed_and_removed(photos, collection, sheet, columns):
    added, (changed, removed, *_) = pile(photos, "cyan")[0], map(str, (photos / "007").iterdir())
    before, typed = labels(collection), {added: "teal", changed: "NEW 1", removed: ""}
    changes = collection.import_sheet(edit(sheet, lambda row: typed.get(row["path"], row["label"]), columns=columns))
    assert vars(changes) == {
        "added": {added: "teal"},
        "changed": {changed: ("007", "new 1")},
        "removed": {removed: "007"},
    }
    assert collection.undo() == "imported sheet.csv" and labels(collection) == before


def test_each_edit_counts_once_and_taking_it_back_counts_too(photos, collection, sheet, tmp_path):
    cyan = pile(photos, "cyan")
    collection.import_sheet(type_in(sheet, cyan, "teal"))
    collection.name(cyan[0], "sky")
    assert not collection.import_sheet(sheet)
    assert not collection.import_sheet(shutil.copy(sheet, tmp_path / "copy.csv"))
    assert collection.import_sheet(type_in(sheet, cyan[1:2], "")).removed == {cyan[1]: "teal"}


def test_two_people_can_fill_in_copies_of_one_sheet(photos, collection, sheet, tmp_path):
    for name in "cyan", "yellow":
        collection.import_sheet(type_in(sheet, pile(photos, name), name, save_as=tmp_path / f"{name}.csv"))
    assert (collection.classes["cyan"], collection.classes["yellow"]) == (10, 11)


def test_copying_the_suggestions_onto_the_labels_keeps_the_earlier_labels(collection, sheet):
    assert (
        repr(collection.import_sheet(edit(sheet, lambda row: row["suggestion"])))
        == "41 labels added, 0 changed, 0 removed"
    )


def test_an_older_sheet_erases_nothing_that_the_source_has_gained(photos, reopen, tmp_path):
    def source(gained):
        rows = [
            (str(path), "" if path.parent.name == "unlabelled" else path.parent.name) for path in photos.glob("*/*")
        ]
        write_sheet(tmp_path / "source.csv", ["path", "label"], [(path, gained.get(path, name)) for path, name in rows])
        return tmp_path / "source.csv"

    cyan, first = pile(photos, "cyan"), reopen(source({}))
    older = first.export(tmp_path / "older.csv")
    plain = edit(older, lambda row: row["label"], tmp_path / "plain.csv", ["path", "label"])
    first.name(cyan[0], "sky")
    for results in "out", "other":
        collection = reopen(source(dict.fromkeys(cyan, "teal")), results)
        assert not collection.import_sheet(older) and not collection.import_sheet(plain)
        assert collection.classes["teal"] == 10


def test_a_sheet_carries_its_labels_to_renamed_files_and_another_results_folder(photos, collection, reopen, tmp_path):
    collection.name(pile(photos, "yellow"), "gold")
    sheet = type_in(collection.export(tmp_path / "sheet.csv"), pile(photos, "cyan"), "teal")
    for number, path in enumerate(sorted(photos.glob("unlabelled/*"))):
        path.rename(path.with_name(f"{number}.png"))
    elsewhere = reopen(photos.rename(tmp_path / "moved"), "other")
    assert sorted(elsewhere.import_sheet(sheet).added.values()) == ["gold"] * 11 + ["teal"] * 10


def test_sorting_only_some_columns_mislabels_nothing(photos, collection, sheet):
    rows = rows_of(type_in(sheet, pile(photos, "cyan"), "teal"))
    mixed = [
        [row["path"], row["label"].lstrip("'"), other["fingerprint"]]
        for row, other in zip(rows[::-1], rows, strict=True)
    ]
    write_sheet(sheet, ["path", "label", "fingerprint"], mixed)
    assert vars(collection.import_sheet(sheet)) == {
        "added": dict.fromkeys(pile(photos, "cyan"), "teal"),
        "changed": {},
        "removed": {},
    }


def test_rows_without_an_image_are_named_and_a_strangers_sheet_is_refused(photos, collection, tmp_path):
    write_sheet(
        sheet := tmp_path / "mine.csv", ["path", "label"], [("gone.png", "teal"), (pile(photos, "cyan")[0], "teal")]
    )
    with pytest.warns(SkippedFilesWarning, match="gone.png: in mine.csv, but not in the collection"):
        assert len(collection.import_sheet(sheet).added) == 1
    write_sheet(sheet, ["path", "label"], [("gone.png", "teal")])
    with pytest.raises(ValueError, match="names no image of this collection"):
        collection.import_sheet(sheet)


def test_released_results_open_with_their_labels(photos, collection, reopen, released):
    removed = next((photos / "007").iterdir())
    type_in(released / "round-2/labels.csv", [removed, pile(photos, "yellow")[0]], "")
    expected = labels(collection) | named(pile(photos, "yellow")[1:], "yellow")
    del expected[removed.name]
    opened = reopen(results="released")
    assert labels(opened) == expected
    assert opened.news == [
        "round-1/reviewed-1.csv: 11 labels added, 0 changed, 0 removed.",
        "round-2/labels.csv: 0 labels added, 0 changed, 2 removed.",
    ]


def test_a_released_sheet_changes_only_what_was_typed(photos, collection, released):
    collection.name(pile(photos, "cyan"), "teal")
    collection.rename("007", "red")
    assert not collection.import_sheet(released / "round-1/labels.csv")
    assert repr(collection.import_sheet(released / "round-1/reviewed-1.csv")) == "11 labels added, 0 changed, 0 removed"
    copied = collection.import_sheet(edit(released / "round-2/labels.csv", lambda row: row["suggestion"]))
    assert len(copied.added) == 20 and not copied.removed


def test_an_unreadable_sheet_in_a_round_is_reported_and_read_once_mended(photos, sheet, reopen, tmp_path):
    (inside := tmp_path / "out" / "round-1" / "labels.csv").parent.mkdir()
    inside.write_text("no header\n")
    with pytest.warns(UserWarning, match="Not imported"):
        collection = reopen()
    type_in(sheet, pile(photos, "cyan"), "teal", save_as=inside)
    assert collection.classes["teal"] == 10
