import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.collection import Collection
from combemb_lib.collection import store as store_module
from combemb_lib.collection.catalogue import Catalogue
from combemb_lib.collection.store import FILE_NAME, Store
from tests.collection.helpers import labels, type_in

FIXTURE = Path(__file__).parents[1] / "fixtures" / "collection-1"
changes = st.dictionaries(st.sampled_from("abc"), st.sampled_from([None, "", "wren", "robin"]), min_size=1)


@given(st.lists(st.tuples(st.booleans(), changes | st.sampled_from(["undo", "redo"])), max_size=8))
def test_two_writers_share_one_history(tmp_path_factory, script):
    folder = tmp_path_factory.mktemp("store")
    stores, past, future = (Store(folder), Store(folder)), [{}], []
    for writer, step in script:
        if step == "undo":
            assert (stores[writer].undo() is None) == (len(past) == 1)
            future += [past.pop()] if past[1:] else []
        elif step == "redo":
            assert (stores[writer].redo() is None) == (not future)
            past += [future.pop()] if future else []
        else:
            stores[writer].record("step", {("label", image): name for image, name in step.items()})
            if (now := {image: name for image, name in (past[-1] | step).items() if name is not None}) != past[-1]:
                past, future = [*past, now], []
    for store in *stores, Store(folder):
        store.catch_up()
        assert store.decisions["label"] == past[-1]


def test_writers_that_start_together_lose_nothing(tmp_path):
    def write(writer):
        store = Store(tmp_path)
        for number in range(10):
            store.record("step", {("label", f"{writer}{number}"): writer})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    (store := Store(tmp_path)).catch_up()
    assert len(store.decisions["label"]) == len(store.done) == 40


def test_a_killed_process_leaves_whole_steps(tmp_path):
    script = f"""
import os, pathlib, runpy
store = runpy.run_path({store_module.__file__!r})["Store"](pathlib.Path({str(tmp_path)!r}))
store.record("kept", {{("label", "a"): "wren"}})
with store.transaction():
    store.record("cut short", {{("label", f"{{number:032}}"): "robin" for number in range(50_000)}})
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    (store := Store(tmp_path)).catch_up()
    assert store.decisions["label"] == {"a": "wren"}


def test_an_interrupted_step_is_forgotten_in_memory_too(tmp_path):
    (store := Store(tmp_path)).record("kept", {("label", "a"): "wren"})
    with pytest.raises(KeyboardInterrupt), store.transaction():
        store.record("cut short", {("label", "a"): "robin"})
        raise KeyboardInterrupt
    assert store.undo() == "kept" and store.decisions["label"] == {}


def test_a_damaged_or_newer_store_is_refused_and_left_alone(tmp_path):
    Store(tmp_path)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="format 99.*Upgrade"):
        Store(tmp_path)
    (tmp_path / FILE_NAME).write_bytes(b"not a database" * 99)
    with pytest.raises(OSError, match="Restore it from a copy"):
        Store(tmp_path)
    assert (tmp_path / FILE_NAME).read_bytes() == b"not a database" * 99


def test_a_store_that_has_gone_is_not_silently_started_again(tmp_path):
    store = Store(tmp_path)
    store.path.unlink()
    with pytest.raises(OSError, match="Nothing was changed"):
        store.record("step", {("label", "a"): "wren"})


def test_format_1_opens_whole(tmp_path):
    """The fixture was written once, by the release that introduced the format. Never write it again."""
    folder = shutil.copytree(FIXTURE, tmp_path / "copy")
    photos = Collection(folder / "photos", folder / "results")
    assert photos.backbone == "pixels"
    assert labels(photos) == {"0.png": "wren", "1.png": "robin", "2.png": "=Böb", "3.png": "typed"}
    assert [Path(path).name for path in photos.discarded] == ["5 copy.png", "6.png"]
    state, catalogue = photos.catalogue.state, photos.catalogue
    assert [(catalogue.relative(catalogue.files[row]), catalogue.names[name]) for row, name in state.unticked] == [
        ("4.png", "=Böb")
    ]
    assert [catalogue.relative(catalogue.files[row]) for row in state.rejected] == ["7.png"]
    assert photos.redo() == "named 1 image “undone”" and labels(photos)["7.png"] == "undone"
    assert [photos.undo(), photos.undo()] == ["named 1 image “undone”", "imported sheet.csv"]
    sheet = type_in(folder / "results" / "sheet.csv", ["0.png"], "")
    with pytest.warns(UserWarning, match="removed 1 label"):
        assert repr(photos.import_sheet(sheet)) == "0 labels added, 0 changed, 1 removed"


rows, names = st.lists(st.integers(0, 4), unique=True), st.sampled_from(["wren", "Wren", "robin", None])
calls = st.tuples(st.just("answer"), names, rows) | st.tuples(st.sampled_from(["discard", "reject"]), rows)


@given(st.lists(calls | st.tuples(st.sampled_from(["undo", "redo", "rename"])), max_size=8))
def test_a_catalogue_that_keeps_up_agrees_with_one_opened_afresh(tmp_path_factory, script):
    def opened():
        return Catalogue(list("vwxyz"), list("abcde"), ["wren", "", "", "robin", ""], Store(folder))

    def view(catalogue):
        state = catalogue.state
        return catalogue.spell(state.y).tolist(), sorted(state.discarded), sorted(state.rejected)

    folder = tmp_path_factory.mktemp("store")
    catalogue = opened()
    for action, *arguments in script:
        if action == "rename":
            for name in list(catalogue.class_sizes())[:1]:
                catalogue.rename(name, name.swapcase())
        else:
            getattr(catalogue if arguments else catalogue.store, action)(*arguments)
        assert view(catalogue) == view(opened())
