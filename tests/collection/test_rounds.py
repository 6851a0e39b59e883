from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from combemb_lib import load_index, load_model
from combemb_lib.collection import Collection, load_collection, organise
from combemb_lib.collection.demonstration import correct_some, play_owner, write_demonstration, write_groceries
from combemb_lib.datasets import SkippedFilesWarning, features, load_dataset
from combemb_lib.plots.proposals import plot_proposals, save_contact_sheets
from tests.collection.helpers import colour, contents, edit, labels, pile, rows_of, type_in

pytestmark = pytest.mark.filterwarnings("ignore:.*undo brings them back")


@pytest.fixture
def run(photos, tmp_path, model):
    return lambda source=photos, **options: organise(source, tmp_path / "out", model=model, **options)


def proposed(result):
    return [set(map(colour, result.paths[result.members(name)])) for name in result.new_classes]


@pytest.mark.parametrize("n_classes", [None, 5])
def test_a_round_proposes_the_unnamed_classes_and_saves_an_index(run, n_classes):
    first = run(n_classes=n_classes)
    assert first.new_classes == ["new 2", "new 3"]  # "new 1" is one of the owner's labels
    assert proposed(first) == [{"yellow"}, {"cyan"}]
    query, index = first.paths[first.members("new 3")[0]], load_index(first.folder / "index.safetensors")
    assert set(map(colour, index.paths[index.search(query, 5)[1][0]])) == {"cyan"}
    assert load_model(first.folder / "model.safetensors").classes_.tolist() == ["007", "=2+2", "new 1"]


def test_contact_sheets_give_each_images_row_in_the_spreadsheet(run):
    rows = rows_of((first := run()).sheet)
    captions = [text.get_text() for text in plot_proposals(first, ["new 3"]).axes[0].texts[1:]]
    named = [rows[int(caption.removeprefix("row ")) - 2]["path"] for caption in captions]
    assert named == first.paths[first.members("new 3")].tolist()
    written = [(path.name, path.read_bytes()[1:4]) for path in save_contact_sheets(first)]
    assert written == [("new-2.png", b"PNG"), ("new-3.png", b"PNG")]


def test_an_untouched_sheet_gives_back_the_same_labels(run, photos):
    first = run()
    assert not any(cell.startswith("=") for row in rows_of(first.sheet) for cell in row.values())
    again = load_dataset(first.sheet)
    assert again.class_names == first.data.class_names == ["007", "=2+2", "new 1"]
    assert dict(zip(again.paths, again.labels, strict=True)) == dict(zip(first.paths, first.data.labels, strict=True))
    with pytest.warns(UserWarning, match="changes no label"):
        load_collection(photos, first.sheet)


def test_corrections_are_used_and_nothing_of_the_owners_is_touched(run, photos):
    first = run()
    edit(first.sheet, lambda row: {"new 2": "gold", "'007": ""}.get(row["suggestion"], row["label"]))
    before = contents(photos), contents(first.folder)
    second = run(corrections=first.sheet)
    assert (contents(photos), contents(first.folder)) == before
    assert (second.folder.name, second.data.class_names) == ("round-2", ["=2+2", "gold", "new 1"])
    assert "round-1/labels.csv: 11 labels added, 0 changed, 7 removed." in repr(second)
    for sheet in first.sheet, second.sheet:
        assert load_collection(photos, sheet).class_names == second.data.class_names


def test_what_is_typed_into_any_sheet_of_a_round_is_kept(run, photos):
    first, cyan = run(), pile(photos, "cyan")
    reviewed = first.save_review(dict.fromkeys(first.members("new 2"), "gold"))
    grid = first.collection.review()
    type_in(reviewed, pile(photos, "yellow")[:1], "")
    type_in(first.sheet, cyan[:2], "teal")
    grid.receive("show", token=grid.page["token"], view=["next"])
    assert "1 removed" in grid.page["message"] and "2 labels added" in grid.page["message"]
    type_in(first.sheet, cyan[2:3], "teal")
    assert (run().collection.classes["gold"], first.collection.classes["teal"]) == (10, 3)


def test_a_moved_folder_keeps_its_labels_and_gets_live_paths(run, photos, tmp_path):
    sheet = type_in(run().sheet, pile(photos, "cyan"), "teal")
    second = run(photos.rename(tmp_path / "moved"), corrections=sheet)
    assert second.collection.classes["teal"] == 10 and all(Path(path).exists() for path in second.index.paths)


@pytest.mark.parametrize("n_classes", [None, 5])
def test_a_rejected_group_stays_rejected_and_a_small_undecided_one_stays_proposed(run, photos, n_classes):
    for path in pile(photos, "cyan")[5:]:
        Path(path).unlink()
    first = run(n_classes=n_classes)
    first.collection.reject(pile(photos, "yellow"))
    first.collection.name(pile(photos, "007"), "007")
    assert proposed(first) == [{"yellow"}, {"cyan"}] and proposed(run(n_classes=n_classes)) == [{"cyan"}]


def test_unusable_requests_are_refused_before_a_round_is_made(run, photos, tmp_path, model):
    before = contents(photos)
    with pytest.raises(ValueError, match="holds your images"):
        organise(photos, photos / "out", model=model)
    with pytest.raises(ValueError, match="n_classes.*from 3"):
        run(n_classes=2)
    with pytest.raises(ValueError, match="Give a folder or CSV"):
        run(load_dataset("digits"))
    with pytest.raises(ValueError, match="at least two are needed"):
        organise(photos / "unlabelled", tmp_path / "other", model=model)
    assert contents(photos) == before and not list(tmp_path.glob("*/round-*"))


def test_the_digits_keep_changes_made_to_them(tmp_path):
    answers = write_demonstration(tmp_path, count=60)
    with pytest.warns(SkippedFilesWarning, match="empty.png"):
        data = load_collection(tmp_path)
    assert (len(data), len(data.class_names), len(set(answers.values()))) == (60, 7, 10)
    Path(data.paths[0]).write_bytes(b"mine")
    write_demonstration(tmp_path, count=60)
    assert Path(data.paths[0]).read_bytes() == b"mine"


def test_the_groceries_need_no_network_and_naming_every_class_matches_logistic_regression(tmp_path, model, monkeypatch):
    monkeypatch.setattr(features, "build_backbone", None)
    answers, photos = write_groceries(tmp_path), tmp_path / "photos"
    model.set_params(backbone="auto")
    first = organise(photos, tmp_path / "out", model=model)
    first.collection.name((suspects := first.collection.suspects()), None)
    assert [answers[Path(path).name] for path in suspects.path[:2]] == suspects.suggestion[:2].tolist()
    second = organise(photos, tmp_path / "out", correct_some(first, answers), model)
    truth, rest = np.array([answers[Path(path).name] for path in second.paths]), second.data.labels < 0
    embedded = features.frozen_features(second.data.inputs, first.collection.backbone)
    rival = LogisticRegression(max_iter=300).fit(embedded[~rest], truth[~rest]).score(embedded[rest], truth[rest])
    assert len(second.data.class_names) == 15
    assert np.mean(second.suggestions[rest] == truth[rest]) >= rival - 0.01  # the two are within a few images

    history = play_owner(collection := Collection.reopen(tmp_path / "out"), answers)
    assert history.actions.iloc[-1] < rest.sum() / 2
    assert labels(collection) == {Path(path).name: answers[Path(path).name] for path in second.paths}
