import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from combemb_lib.collection import Collection
from combemb_lib.collection.adviser import SPACE_FILE
from tests.collection.helpers import colour, contents, labels, named, pile


def square(path, rgb, noise=10):
    path.parent.mkdir(exist_ok=True)
    pixels = np.clip(rgb + np.random.default_rng(1).normal(0, noise, (4, 4, 3)), 0, 255)
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return path


def test_decisions_outlive_the_session_and_her_folder_is_only_read(photos, reopen):
    before, given = contents(photos), labels(reopen())
    reopen().name(pile(photos, "yellow"), "gold")
    reopen().discard(pile(photos, "cyan")[0])
    again = reopen()
    assert labels(again) == given | named(pile(photos, "yellow"), "gold")
    assert again.discarded == pile(photos, "cyan")[:1] and len(again.table()) == len(again) == 59
    assert [again.undo(), again.undo(), again.undo()] == ["discarded 1 image", "named 11 images “gold”", None]
    assert labels(reopen()) == given and contents(photos) == before


def test_two_open_collections_see_each_others_decisions(photos, reopen):
    one, other = reopen(), reopen()
    one.name(pile(photos, "yellow"), "gold")
    other.name(pile(photos, "cyan"), "teal")
    assert one.classes == other.classes == {"007": 7, "=2+2": 6, "gold": 11, "new 1": 6, "teal": 10}


def test_the_table_suggests_names_and_proposes_the_rest(collection):
    table = collection.table()
    assert list(table) == ["path", "label", "suggestion", "confidence"] and table.label.notna().sum() == 19
    suggested = table.groupby(table.path.map(colour)).suggestion.unique().map(list).to_dict()
    assert suggested == {"007": ["007"], "=2+2": ["=2+2"], "new 1": ["new 1"], "yellow": ["new 2"], "cyan": ["new 3"]}


def test_decisions_follow_files_that_are_moved_or_renamed(photos, reopen, tmp_path):
    yellow = pile(photos, "yellow")
    reopen().name(yellow, "gold")
    (photos / "2019").mkdir()
    Path(yellow[0]).rename(photos / "2019" / "renamed.png")
    square(photos / "added.png", (250, 250, 0))
    again = reopen(photos.rename(tmp_path / "moved"))
    assert again.classes["gold"] == 11 and "2019" not in again.classes
    assert again.news == ["Since last time: 1 image added, 60 images moved or renamed."]
    assert all(Path(path).exists() for path in again.search(yellow[1]).path)
    assert again.name(yellow[0], "brass").changed == {str(tmp_path / "moved/2019/renamed.png"): ("gold", "brass")}
    assert reopen(tmp_path / "moved").news == []


def test_a_file_that_leaves_and_returns_keeps_its_label(photos, reopen, tmp_path):
    reopen().name(path := pile(photos, "cyan")[0], "teal")
    Path(path).rename(tmp_path / "away.png")
    with pytest.warns(UserWarning, match="1 image gone"):
        assert "teal" not in reopen().classes
    (tmp_path / "away.png").rename(photos / "back.png")
    assert labels(reopen())["back.png"] == "teal"


def test_filing_an_image_under_a_class_overrules_a_decision_but_renaming_its_folder_does_not(photos, reopen):
    corrected, filed = next((photos / "007").iterdir()), Path(pile(photos, "cyan")[0])
    reopen().name([corrected, filed], "teal")
    filed.rename(photos / "=2+2" / filed.name)
    (photos / "007").rename(photos / "red")
    again = reopen()
    assert (labels(again)[corrected.name], labels(again)[filed.name], again.classes["red"]) == ("teal", "=2+2", 6)


def test_labels_that_another_source_gives_for_a_while_overrule_nothing(photos, collection, reopen, tmp_path):
    collection.name(corrected := next((photos / "007").iterdir()), "=2+2")
    for source in collection.dataset(), collection.export(tmp_path / "sheet.csv"):
        reopen(source)
        assert labels(reopen())[corrected.name] == "=2+2"


def test_her_own_names_for_the_pile_and_for_classes_are_remembered(photos, tmp_path):
    (photos / "unlabelled").rename(photos / "inbox")
    (photos / "007").rename(photos / "unknown")
    first = Collection(photos, tmp_path / "out", "pixels", unlabelled=["inbox"], keep_names=["unknown"])
    assert not first.import_sheet(first.export(tmp_path / "sheet.csv"))
    assert Collection.reopen(tmp_path / "out").classes == first.classes == {"=2+2": 6, "new 1": 6, "unknown": 7}


def test_paths_are_taken_as_people_give_them(photos, collection, tmp_path, monkeypatch):
    cyan = pile(photos, "cyan")
    monkeypatch.chdir(tmp_path)
    copy = shutil.copy(cyan[2], tmp_path / "a copy.png")
    collection.name([Path(cyan[0]).relative_to(tmp_path), Path(cyan[1]).relative_to(photos), copy], "teal")
    collection.name(collection.table().query("path == @cyan[3]"), " Teal ")
    assert collection.classes["teal"] == 4
    with pytest.raises(ValueError, match="nowhere.png is not an image of this collection. Nothing was changed"):
        collection.name([cyan[4], "nowhere.png"], "teal")
    with pytest.raises(ValueError, match="'unsorted' cannot name a class"):
        collection.name(cyan[4], "unsorted")
    assert len(collection.name(cyan, None).removed) == 4


def test_renaming_and_merging_keep_only_the_unticks_that_still_hold(photos, collection):
    red = pile(photos, "007")[0]
    collection.name([], "007", unticked=red)

    def suggestion():
        return collection.table().set_index("path").suggestion[red]

    assert suggestion() != "007"
    collection.rename("007", "red")
    collection.rename("red", "Red")
    assert suggestion() != "Red" and collection.classes["Red"] == 7
    collection.rename("red", "NEW 1")
    assert not len(collection.catalogue.state.unticked) and collection.classes == {"=2+2": 6, "new 1": 13}
    with pytest.raises(ValueError, match="Did you mean 'new 1'"):
        collection.rename("new 2", "blue")


def test_it_points_out_wrong_labels_strays_and_classes_that_are_one(photos, reopen):
    stray = square(photos / "stray.png", (128, 128, 128), noise=200)
    collection, wrong = reopen(), pile(photos, "007")[0]
    collection.name(wrong, "=2+2")
    assert collection.suspects().iloc[0].tolist()[:3] == [wrong, "=2+2", "007"]
    assert collection.strays(1).path.tolist() == [str(stray)]
    collection.name(pile(photos, "007"), "red")
    assert set(collection.confusions().iloc[0][["label", "other"]]) == {"red", "007"}


def test_discarding_the_duplicates_leaves_one_of_each(photos, reopen):
    original = next((photos / "007").iterdir())
    copy = str(shutil.copy(original, photos / "0 copy.png"))
    collection = reopen()
    found = collection.duplicates().set_index("path")
    assert (found.original[copy], found.identical[copy]) == (str(original), True)
    collection.discard(copy)
    assert collection.discarded == [copy] and collection.classes["007"] == 7
    collection.restore(copy)
    collection.discard(original)
    assert collection.search(original, 1).path.tolist() == [copy]
    Path(copy).unlink()
    assert reopen().discarded == []  # the last file of an image that she meant to keep


def test_later_images_get_a_name_or_are_something_new(photos, collection, tmp_path):
    square(tmp_path / "later" / "a.png", (250, 0, 0))
    square(tmp_path / "later" / "b.png", (0, 250, 250))
    collection.name(odd := pile(photos, "007")[0], "=2+2")
    assert collection.predict([tmp_path / "later", odd]).suggestion.tolist() == ["007", "something new", "=2+2"]
    found = collection.search(tmp_path / "later" / "b.png", k=5)
    assert set(found.path.map(colour)) == {"cyan"} and found.similarity.is_monotonic_decreasing


def test_a_results_folder_reopens_its_collection_without_the_costly_part(photos, collection, tmp_path):
    table, cache = collection.table(), tmp_path / "out" / SPACE_FILE
    written = cache.stat().st_mtime_ns
    assert Collection.reopen(tmp_path / "out").table().equals(table) and cache.stat().st_mtime_ns == written
    cache.write_bytes(b"damaged")
    assert Collection.reopen(tmp_path / "out").table().equals(table)
    with pytest.raises(FileNotFoundError, match="holds no collection"):
        Collection.reopen(tmp_path / "other")
    photos.rename(tmp_path / "moved")
    with pytest.raises(FileNotFoundError, match="open it once from its new place"):
        Collection.reopen(tmp_path / "out")


@pytest.mark.parametrize("count", [1, 3, 41])
def test_a_folder_without_any_label_can_be_sorted_to_the_end(photos, reopen, tmp_path, count):
    (tmp_path / "loose").mkdir()
    for path in sorted(photos.glob("unlabelled/*"))[:count]:
        shutil.copy(path, tmp_path / "loose")
    collection = reopen(tmp_path / "loose")
    for _ in range(count):
        if paths := collection.next_page()[0]:
            same = [path for path in paths if colour(path) == colour(paths[0])]
            collection.name(same, colour(paths[0]), unticked=set(paths) - set(same))
    assert all(name == colour(file) for file, name in labels(collection).items())
    assert len(labels(collection)) == count and collection.expected_wrong == 0
    assert collection.suspects().empty and collection.confusions().empty
    collection.discard(collection.table())
    assert collection.table().empty and collection.duplicates().empty and collection.strays().empty
