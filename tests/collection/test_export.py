import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.collection.export import export_folders
from combemb_lib.collection.sheets import Line
from tests.collection.helpers import contents, pile


def sizes(folder):
    return Counter(path.parent.relative_to(folder).as_posix() for path in folder.rglob("*.png"))


@pytest.mark.parametrize("links", [False, True])
def test_confirmed_and_suggested_images_lie_apart(photos, collection, tmp_path, links):
    collection.discard(pile(photos, "cyan"))
    folder = collection.export(tmp_path / "sorted", links=links)
    confirmed = {"confirmed/007": 7, "confirmed/=2+2": 6, "confirmed/new 1": 6}
    suggested = {"suggested/007": 7, "suggested/=2+2": 7, "suggested/new 1": 6, "suggested/new 2": 11}
    assert sizes(folder) == confirmed | suggested
    for path in folder.rglob("*.png"):
        assert path.is_symlink() == links and path.read_bytes() == next(photos.rglob(path.name)).read_bytes()


def test_an_export_resumes_and_overwrites_nothing(photos, collection, tmp_path):
    whole = contents(folder := collection.export(tmp_path / "sorted"))
    shutil.rmtree(folder / "suggested")
    assert contents(collection.export(folder)) == whole
    collection.name(pile(photos, "cyan"), "teal")
    with pytest.raises(FileExistsError, match="Choose a new folder"):
        collection.export(folder)
    assert contents(folder) == whole
    collection.export(tmp_path / "labels.csv")
    with pytest.raises(FileExistsError):
        collection.export(tmp_path / "labels.csv")
    with pytest.raises(ValueError, match="holds your images"):
        collection.export(photos / "sorted")


awkward = st.sampled_from(["..", "../up", "/root", "a:b", "a?b", "CON", "nul.txt", ".hidden", "Ab", "aB", "é" * 300])


@given(st.lists(awkward | st.text(st.characters(categories=["L", "P", "S"]), min_size=1), min_size=1, max_size=6))
def test_any_name_gets_a_visible_folder_of_its_own_and_no_file_is_lost(tmp_path_factory, names):
    base = tmp_path_factory.mktemp("export")
    (source := base / "a.png").write_bytes(b"pixels")
    export_folders([str(source)] * len(names), [Line(0, name, name, 1) for name in names], base / "to", links=True)
    files = [path.relative_to(base / "to" / "confirmed") for path in base.rglob("*") if path.is_symlink()]
    assert len({str(path).casefold() for path in files}) == len(names)
    assert len({str(path.parent).casefold() for path in files}) == len(set(names))
    assert not any(part.startswith(".") or set(part) & set(':?*"') for path in files for part in Path(path).parts)
