import csv
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from combemb_lib.datasets import load_dataset
from combemb_lib.datasets.files import SkippedFilesWarning
from combemb_lib.datasets.sheets import read_labels, write_sheet

CLEAN = "path,label\nin/a.png,NA\nin/é b.png,007\nc.png,\n"
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("path,label", "Path,LABEL"),
    "stray spaces": " " + CLEAN.replace(",", " , ").replace("\n", " \n "),
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "backslashes": CLEAN.replace("/", "\\"),
    "title": "My photographs\n\n" + CLEAN,
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "other columns": 'note;label;path\n"two\nlines";NA;./in/a.png\n1,5;"007";in/é b.png\n;;c.png;;\n',
    "short and repeated rows": CLEAN.replace("c.png,", "c.png") + "path,label\nin/a.png,\nin/a.png,NA",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, write_images, text):
    paths = write_images(tmp_path, "in/a.png", "in/é b.png", "c.png")
    (tmp_path / "sheet.csv").write_bytes(text.encode())
    data = load_dataset(tmp_path / "sheet.csv")
    assert data.paths.tolist() == [str(path) for path in paths]
    assert (data.class_names, data.labels.tolist()) == (["007", "NA"], [1, 0, -1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (b"", "needs a header"),
        (b"file,class\na.png,cat", "begins 'file,class"),
        (b"path,label,Label\na.png,cat,dog", "two `label`"),
        (b"path,label\na.png,cat\na.png,dog", "line 3.*both 'cat' and 'dog'"),
        (b"path,label\na.png,cat, tabby", "line 2 has more cells"),
        (b'path,label\na.png,"cat\nb.png,dog', "close a quote"),
        (b"path,label\na.png,cat\0", "line 2.*control character"),
        (b"path,label\n,cat", "line 2.*has no path"),
        (b"path,label\nelsewhere.png,cat", "paths count from its own folder"),
    ],
)
def test_an_ambiguous_sheet_names_the_cause(tmp_path, content, message):
    (tmp_path / "sheet.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path / "sheet.csv")


def test_a_listed_file_that_is_missing_is_named(tmp_path, write_images):
    write_images(tmp_path, "a.png")
    (tmp_path / "sheet.csv").write_text("path,label\na.png,'90s\ngone.png,dog")
    with pytest.warns(SkippedFilesWarning, match="gone.png: no such file"):
        assert load_dataset(tmp_path / "sheet.csv").class_names == ["'90s"]


@given(st.text("'\"=+-@,;.07e a\\é漢", max_size=6).map(str.strip))
@example("'=1")
@example("path")
def test_labels_come_back_exactly_and_are_never_formulas(tmp_path_factory, label):
    folder = tmp_path_factory.mktemp("sheet")
    file = str(folder / "=a, b.png")
    write_sheet(folder / "out.csv", ["path", "label"], [(file, label)])
    assert read_labels(folder / "out.csv") == {file: label}
    _, (_, cell) = csv.reader((folder / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert not cell.startswith(tuple("=+-@"))


@pytest.mark.parametrize("label", ["007", "1e3", "1-2", "TRUE", "SEPT2", "3 May", "50%"])
def test_labels_that_a_spreadsheet_would_rewrite_are_marked_as_text(tmp_path, label):
    write_sheet(tmp_path / "out.csv", ["path", "label"], [("a.png", label)])
    assert f"'{label}" in (tmp_path / "out.csv").read_text(encoding="utf-8")
