import csv
from pathlib import Path

import numpy as np
import pytest

from combemb_lib import load_model
from combemb_lib.collection import estimate_quality, load_collection, organise, write_demonstration
from combemb_lib.collection.demonstration import correct_some, share_right
from combemb_lib.datasets import load_dataset
from combemb_lib.datasets.files import SkippedFilesWarning
from combemb_lib.datasets.sheets import read_labels
from combemb_lib.methods import load_index
from combemb_lib.plots.proposals import plot_proposals, save_contact_sheets
from combemb_lib.widgets.reviewer import ClusterReviewer


@pytest.fixture
def first(photos, tmp_path, model):
    return organise(photos, tmp_path / "out", model=model, n_classes=5)


def colours(paths):
    return {Path(path).name.split(" é")[0] for path in paths}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows_of(sheet):
    return list(csv.reader(sheet.read_text(encoding="utf-8-sig").splitlines()))


def edit(sheet, label_for):
    """Type into the label column and save, as a spreadsheet with semicolons would."""
    header, *rows = rows_of(sheet)
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, *([row[0], label_for(*row[1:3]), *row[2:]] for row in rows)])


def test_a_round_proposes_the_unnamed_classes_and_saves_an_index(first):
    assert first.new_classes == ["new 2", "new 3"]  # "new 1" is one of the owner's labels
    assert [colours(first.data.paths[first.members(name)]) for name in first.new_classes] == [{"yellow"}, {"cyan"}]
    query, index = first.data.paths[first.members("new 3")[0]], load_index(first.folder / "index.safetensors")
    assert colours(index.paths[index.search(query, 5)[1][0]]) == {"cyan"}
    assert np.array_equal(load_model(first.folder / "model.safetensors").encode(first.data.inputs), index.digits)


def test_contact_sheets_give_each_images_row_in_the_spreadsheet(first):
    rows = rows_of(first.sheet)
    captions = [text.get_text() for text in plot_proposals(first, ["new 3"]).axes[0].texts[1:]]
    named = [rows[int(caption.removeprefix("row ")) - 1][0] for caption in captions]
    assert named == first.data.paths[first.members("new 3")].tolist()
    assert [(path.name, path.read_bytes()[1:4]) for path in save_contact_sheets(first)] == [
        ("new-2.png", b"PNG"),
        ("new-3.png", b"PNG"),
    ]


def test_an_untouched_sheet_gives_back_the_same_labels(first, photos):
    assert not any(cell.startswith("=") for row in rows_of(first.sheet) for cell in row)
    again = load_dataset(first.sheet)
    assert again.class_names == first.data.class_names == ["007", "=2+2", "new 1"]
    assert sorted(zip(again.paths, again.labels, strict=True)) == list(
        zip(first.data.paths, first.data.labels, strict=True)
    )
    with pytest.warns(UserWarning, match="changes no label"):
        load_collection(photos, first.sheet)


def test_corrections_are_used_and_nothing_of_the_owners_is_touched(first, photos, model):
    edit(first.sheet, lambda label, suggestion: "gold" if suggestion == "new 2" else "" if label == "'007" else label)
    (photos / "=2+2" / "later.png").write_bytes(next((photos / "=2+2").iterdir()).read_bytes())
    before = contents(photos), contents(first.folder)
    second = organise(photos, first.folder.parent, first.sheet, model, n_classes=5)
    assert (contents(photos), contents(first.folder)) == before
    assert (second.folder.name, second.data.class_names) == ("round-2", ["=2+2", "gold", "new 1"])
    assert read_labels(second.sheet) == read_labels(first.sheet) | {str(photos / "=2+2" / "later.png"): "=2+2"}


def test_corrections_for_files_that_have_gone_are_named(first, photos, tmp_path):
    edit(first.sheet, lambda label, suggestion: label or suggestion)
    Path(first.data.paths[0]).unlink()
    with pytest.warns(SkippedFilesWarning, match="in the corrections, but not in the collection"):
        load_collection(photos, first.sheet)
    with pytest.raises(ValueError, match="names no image of this collection"):
        load_collection(photos.rename(tmp_path / "moved"), first.sheet)


def test_unusable_requests_are_refused_before_anything_is_written(photos, tmp_path, model):
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="holds your images"):
        organise(photos, photos / "out", model=model)
    with pytest.raises(ValueError, match="at least two are needed"):
        organise(photos / "unlabelled", tmp_path / "out", model=model)
    with pytest.raises(ValueError, match="n_classes.*from 3"):
        organise(photos, tmp_path / "out", model=model, n_classes=2)
    with pytest.raises(ValueError, match="Give a folder or CSV"):
        organise(load_dataset("digits"), tmp_path / "out", model=model)
    assert contents(tmp_path) == before


def test_quality_is_high_for_true_labels_and_low_for_shuffled_ones(photos, model):
    data = load_collection(photos)
    true = estimate_quality(model, data, repeats=2)
    data.labels[data.labels >= 0] = np.random.default_rng(0).permutation(data.labels[data.labels >= 0])
    assert true["search mAP"].min() > 0.95 > 0.8 > estimate_quality(model, data, repeats=2)["search mAP"].mean()


def test_the_demonstration_keeps_changes_made_to_it(tmp_path):
    answers = write_demonstration(tmp_path, count=60)
    with pytest.warns(SkippedFilesWarning, match="empty.png"):
        data = load_collection(tmp_path)
    assert (len(data), len(data.class_names), len(set(answers.values()))) == (60, 7, 10)
    Path(data.paths[0]).write_bytes(b"mine")
    write_demonstration(tmp_path, count=60)
    assert Path(data.paths[0]).read_bytes() == b"mine"


def test_the_reviewer_names_and_rejects(first):
    reviewer = ClusterReviewer(first)
    reviewer.accept.click()
    assert reviewer.saved is None and "Type a name" in reviewer.caption.value
    reviewer.share.value, reviewer.name.value = 50, "<b>$gold$"
    reviewer.accept.click()
    assert reviewer.group.value == "new 3" and "&lt;b&gt;$gold$" in reviewer.caption.value
    reviewer.reject.click()
    named = [path for path, label in read_labels(reviewer.saved).items() if label == "<b>$gold$"]
    assert named == first.data.paths[first.members("new 2")[:6]].tolist()
    assert "new 3" not in reviewer.saved.read_text(encoding="utf-8") and reviewer.saved.name == "reviewed-1.csv"


def test_the_reviewer_keeps_what_was_typed_into_either_sheet(first):
    reviewer = ClusterReviewer(first)
    edit(first.sheet, lambda label, suggestion: "teal" if suggestion == "new 3" else label)
    reviewer.reject.click()
    edit(earlier := reviewer.saved, lambda label, suggestion: label or "mine")
    reviewer.name.value = "cyan"
    reviewer.accept.click()
    assert "mine" in read_labels(earlier).values()
    assert set(read_labels(reviewer.saved).values()) == {"", "007", "=2+2", "new 1", "teal"}


def test_a_played_owner_mends_a_round_that_merged_two_classes(photos, tmp_path, model):
    answers = {path.name: path.name.split(" é")[0] for path in photos.rglob("*.png")}
    first = organise(photos, tmp_path / "out", model=model, n_classes=4)
    second = organise(photos, tmp_path / "out", correct_some(first, answers, 4), model, n_classes=5)
    rest = np.flatnonzero(second.data.labels < 0)
    assert share_right(first, answers, rest) < 0.9 and share_right(second, answers, rest) == 1


def test_only_a_round_without_corrections_has_spare_groups(first, photos, model):
    edit(first.sheet, lambda label, suggestion: "" if label == "new 1" else label)
    corrected = organise(photos, first.folder.parent, first.sheet, model)
    fresh = organise(corrected.data, first.folder.parent, model=model)
    assert len(fresh.new_classes) == len(corrected.new_classes) + 2
