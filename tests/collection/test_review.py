"""The grid's Python half, driven by the messages that its front end sends."""

import base64
import io
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from tests.collection.helpers import colour, labels, pile


def act(grid, action, **arguments):
    grid.receive(action, token=grid.page["token"], **arguments)
    assert not grid.page["failed"], grid.page["message"]


def rows(grid, name=None):
    return [tile["row"] for tile in grid.page["tiles"] if name in (None, colour(tile["file"]))]


def name_page(grid):
    name = colour(grid.page["tiles"][0]["file"])
    act(grid, "confirm", ticked=rows(grid, name), name=name)


@pytest.fixture
def grid(collection):
    return collection.review(page_size=8)


def test_a_rerun_cell_or_a_new_kernel_carries_on_to_the_end(collection, reopen, grid):
    confirmed = [grid.page["confirmed"]]
    for page in range(41):
        if grid.page["tiles"]:
            name_page(grid)
            confirmed.append(grid.page["confirmed"])
            grid = (reopen() if page % 2 else collection).review(page_size=8)
            assert grid.page["confirmed"] == confirmed[-1] > confirmed[-2]
    assert grid.page["title"] == "Everything is sorted"
    assert [name == colour(file) for file, name in labels(reopen()).items()] == [True] * 60


def test_a_repeated_message_makes_one_decision(collection, grid):
    act(grid, "show", view=["groups"])
    token = grid.page["token"]
    for _ in range(2):
        grid.receive("reject", token=token)
    assert grid.page["title"].startswith("What is") and collection.undo() == "rejected a group of 11"
    assert collection.undo() is None


def test_only_what_was_shown_is_named_unless_she_asks_for_all(collection, grid):
    act(grid, "show", view=["groups"])
    act(grid, "confirm", ticked=rows(grid), name="gold")
    assert collection.classes["gold"] == 8 and (grid.page["offer"], grid.page["length"]) == ("gold", 3)
    act(grid, "undo", step=grid.page["undo"]["id"])
    assert (grid.page["offer"], grid.page["length"]) == ("", 11)
    act(grid, "confirm", ticked=rows(grid)[1:], name="gold", everything=True)
    assert collection.classes["gold"] == 10 and (collection.table().suggestion == "gold").sum() == 10
    assert grid.page["ticked"] and len(rows(grid, "cyan")) == 8  # the next group starts whole


def test_a_stale_page_overwrites_and_undoes_nothing_from_another_notebook(photos, collection, reopen, grid):
    act(grid, "show", view=["groups"])
    reopen().name(grid.page["tiles"][0]["file"], "theirs")
    act(grid, "confirm", ticked=rows(grid), name="gold")
    assert (collection.classes["gold"], collection.classes["theirs"]) == (7, 1) and "Left alone" in grid.page["message"]
    reopen().name(pile(photos, "cyan"), "teal")
    grid.receive("undo", token=grid.page["token"], step=grid.page["undo"]["id"])
    assert grid.page["failed"] and collection.classes["teal"] == 10


def test_skipping_decides_nothing_and_discarding_keeps_the_rest_of_the_page(collection, grid):
    skipped = rows(grid)
    act(grid, "turn", pages=1)
    assert not set(skipped) & set(page := rows(grid)) and collection.undo() is None
    act(grid, "discard", ticked=page[:1])
    assert rows(grid) == page[1:] and len(collection.discarded) == 1
    act(grid, "show", view=["discarded"])
    act(grid, "restore", ticked=rows(grid))
    assert collection.discarded == []


def test_a_class_can_be_paged_merged_split_and_grown(photos, collection, grid):
    act(grid, "show", view=["confirmed", "007"])
    act(grid, "rename", name="=2+2")
    first = rows(grid)
    act(grid, "turn", pages=1)
    assert len({*first, *rows(grid)}) == collection.classes["=2+2"] == 13
    act(grid, "show", view=["split", "=2+2", 1])
    act(grid, "confirm", ticked=rows(grid), name="part", everything=True)
    assert len({colour(file) for file, name in labels(collection).items() if name == "part"}) == 1
    act(grid, "show", view=["confirmed", "new 1"])
    act(grid, "unlabel", ticked=rows(grid)[:1])
    act(grid, "show", view=["similar", rows(grid)[0]])
    assert grid.page["offer"] == "new 1" and rows(grid, "new 1") == rows(grid)


def test_suspects_are_corrected_or_cleared_for_good(photos, collection, reopen, grid):
    collection.name(pile(photos, "007")[0], "=2+2")
    collection.name(pile(photos, "new 1")[0], "007")
    act(grid, "show", view=["suspects"])
    assert len(rows(grid)) == 2
    act(grid, "confirm", ticked=rows(grid, "007"), name="")
    assert collection.classes == {"007": 9, "=2+2": 6, "new 1": 6} and reopen().suspects().empty


@pytest.mark.parametrize("view", [["confusions"], ["strays"], ["duplicates"], ["suggested", "007"]])
def test_the_other_views_list_distinct_images(photos, collection, grid, view):
    collection.name(pile(photos, "007")[:4], "red")
    collection.name([], "red", unticked=pile(photos, "007")[4:])
    act(grid, "show", view=view)
    assert len(set(rows(grid))) == len(rows(grid)) > 0 or grid.page["title"] == "No near duplicates"


def test_a_failed_save_is_shown_and_keeps_the_page(collection, grid):
    page = rows(grid)
    collection.catalogue.store.path.unlink()
    grid.receive("confirm", token=grid.page["token"], ticked=page, name="gold")
    assert grid.page["failed"] and "Nothing was changed" in grid.page["message"] and rows(grid) == page


def test_pictures_keep_their_shape_and_a_missing_file_leaves_a_gap(photos, reopen, monkeypatch):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    (photos / "tall").mkdir()
    Image.new("RGB", (8, 4), "white").save(photos / "tall" / "a.jpg", exif=exif)
    grid, sent = reopen().review(), []
    monkeypatch.setattr(grid, "send", sent.append)
    act(grid, "show", view=["confirmed", "tall"])
    grid.receive("enlarge", row=rows(grid)[0])
    assert grid.page["tiles"][0]["aspect"] == 0.5
    assert Image.open(io.BytesIO(base64.b64decode(sent[0]["picture"].partition(",")[2]))).size == (4, 8)
    Path(photos / "tall" / "a.jpg").unlink()
    act(grid, "show", view=["confirmed", "tall"])
    assert grid.page["tiles"][0]["picture"] == ""
