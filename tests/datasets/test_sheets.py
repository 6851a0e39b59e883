import csv
import datetime
import os
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from openpyxl import Workbook

from combemb_lib.datasets import load_dataset, tidy_name
from combemb_lib.datasets.files import SkippedFilesWarning
from combemb_lib.datasets.sheets import read_labels, read_rows, write_sheet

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
    "filename,class": CLEAN.replace("path,label", "filename,class"),
    "file_name": CLEAN.replace("path,label", "File_Name,Label"),
    "Label Studio": "id,image,choice\n1,/data/upload/3/0a1b2c3d-a.png,NA\n2,/data/local-files/?d=in/%C3%A9%20b.png,007"
    "\n3,/data/upload/3/4e5f6a7b-c.png,",
    "no suffixes": CLEAN.replace(".png", "").replace("path", "id"),
    "suffixes in capitals": CLEAN.replace(".png", ".PNG"),
    "one-hot": "Title\n,image_id,NA,007\n0,in/a,1,0\n1,in/é b,0.0,1.0\n2,c,0,",
    "short and repeated rows": CLEAN.replace("c.png,", "c.png") + "path,label\nin/a.png,\nin/a.png,NA",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, write_images, text):
    paths = write_images(tmp_path, "in/a.png", "in/é b.png", "c.png")
    (tmp_path / "sheet.csv").write_bytes(text.encode())
    data = load_dataset(tmp_path / "sheet.csv")
    assert all(map(os.path.samefile, data.paths, paths))
    assert (data.class_names, data.labels.tolist()) == (["007", "NA"], [1, 0, -1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (b"", "needs a header"),
        (b"a.png,cat\nb.png,dog", "begins 'a.png,cat"),
        (b"path,class,species\na.png,bird,wren", "two `label` columns, `class` and `species`"),
        (b"path,width,animal\na.png,1,wren", "line 2 has 'wren' under `animal`"),
        (b"path,label,Label\na.png,cat,dog", "two `label`"),
        (b"path,label\na.png,cat\na.png,dog", "line 3.*both 'cat' and 'dog'"),
        (b"path,label\na.png,cat, tabby", "line 2 has more cells"),
        (b'path,label\na.png,"cat\nb.png,dog', "close a quote"),
        (b"path,label\na.png,cat\0", "line 2.*control character"),
        (b"path,label\n,cat", "line 2.*has no path"),
        (b"path,label\nelsewhere.png,cat", "paths count from its own folder"),
    ],
)
def test_an_ambiguous_sheet_names_the_cause(tmp_path, write_images, content, message):
    write_images(tmp_path, "a.png")
    (tmp_path / "sheet.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path / "sheet.csv")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unicode_text_from_excel(tmp_path, encoding):
    (tmp_path / "sheet.txt").write_bytes("\ufeffpath\tlabel\r\na.png\tmésange\r\n".encode(encoding))
    assert read_labels(tmp_path / "sheet.txt") == {str(tmp_path / "a.png"): "mésange"}


def test_a_workbook(tmp_path, write_images):
    write_images(tmp_path, "1.png", "2.png", "3.png")
    workbook = Workbook()
    workbook.active.append(["Notes come first"])
    sheet = workbook.create_sheet()
    for row in (["Survey"], [], ["ID", "Species", "Seen on"], [1, 7.0, "Monday", "a note"], [2, "007"], [3, None]):
        sheet.append(row)
    workbook.save(path := tmp_path / "sheet.xlsx")
    data = load_dataset(path)
    assert (data.class_names, data.labels.tolist()) == (["007", "7"], [1, 0, -1])
    assert read_rows(path, "seen_on", "absent")[0] == (4, str(tmp_path / "1.png"), ("7",), {"seen_on": "Monday"})
    sheet.append([3, datetime.date(2020, 1, 2)])
    workbook.save(path)
    with pytest.raises(ValueError, match="line 7: the spreadsheet made a date"):
        load_dataset(path)
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(ValueError, match="damaged"):
        load_dataset(path)


def test_ids_are_sought_in_subfolders_but_never_guessed(tmp_path, write_images):
    wanted, *_ = write_images(tmp_path, "train_images/1.png", "test_images/1.png", "cat/a.png", "old/b.png")
    for name in ("train.csv", "labels.csv"):
        (tmp_path / name).write_text("id,label\n1,cat")
    assert read_labels(tmp_path / "train.csv") == {str(wanted): "cat"}
    with pytest.raises(ValueError, match="'1' could be .*test_images.* or .*train_images"):
        read_labels(tmp_path / "labels.csv")
    (tmp_path / "labels.csv").write_text("path,label\ncat/a.png,cat\nb.png,dog")
    assert read_labels(tmp_path / "labels.csv")[str(tmp_path / "b.png")] == "dog"


def test_several_flags_in_a_row_are_multi_label(tmp_path, write_images):
    write_images(tmp_path, "a.png", "b.png", "c.png")
    (tmp_path / "sheet.csv").write_text("file,sky,sea\na.png,1,1\nb.png,1,0\nc.png,0,0")
    data = load_dataset(tmp_path / "sheet.csv")
    assert (data.class_names, data.labels.tolist()) == (["sea", "sky"], [[1, 1], [0, 1], [0, 0]])
    (tmp_path / "sheet.csv").write_text("file,sky,sea\na.png,0,1\nb.png,1,0\nTotal,1,1")
    with pytest.warns(SkippedFilesWarning, match="Total"):
        assert load_dataset(tmp_path / "sheet.csv").labels.tolist() == [0, 1]


def test_a_listed_file_that_is_missing_is_named(tmp_path, write_images):
    write_images(tmp_path, "a.png")
    (tmp_path / "sheet.csv").write_text("path,label\na.png,'90s\ngone.png,dog")
    with pytest.warns(SkippedFilesWarning, match="gone.png: no such file"):
        assert load_dataset(tmp_path / "sheet.csv").class_names == ["'90s"]


@given(st.text("'\"=+-@,;.07e a\\é漢", max_size=6).map(tidy_name), st.sampled_from(["csv", "xlsx"]))
@example("'=1", "csv")
@example("=1", "xlsx")
@example("path", "csv")
def test_labels_come_back_exactly_and_are_never_formulas(tmp_path_factory, label, suffix):
    folder = tmp_path_factory.mktemp("sheet")
    file = str(folder / "=a, b.png")
    write_sheet(folder / "out.csv", ["path", "label"], [(file, label)])
    write_sheet(folder / f"out.{suffix}", ["path", "label"], [(file, label)])
    assert read_labels(folder / f"out.{suffix}") == {file: label}
    _, (_, cell) = csv.reader((folder / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert not cell.startswith(tuple("=+-@"))


@pytest.mark.parametrize("label", ["007", "1e3", "1-2", "TRUE", "SEPT2", "3 May", "50%"])
def test_labels_that_a_spreadsheet_would_rewrite_are_marked_as_text(tmp_path, label):
    write_sheet(tmp_path / "out.csv", ["path", "label"], [("a.png", label)])
    assert f"'{label}" in (tmp_path / "out.csv").read_text(encoding="utf-8")
