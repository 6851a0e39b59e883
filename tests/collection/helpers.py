"""What an owner does to her files and sheets."""

import csv
from pathlib import Path


def colour(path):
    return Path(path).name.split(" é")[0]


def pile(photos, name):
    """The unlabelled files of one colour."""
    return sorted(str(path) for path in photos.glob("unlabelled/*.png") if colour(path) == name)


def labels(collection):
    """{file name: label} of the labelled images."""
    data = collection.dataset()
    pairs = zip(data.paths, data.labels, strict=True)
    return {Path(path).name: data.class_names[label] for path, label in pairs if label >= 0}


def named(paths, name):
    return {Path(path).name: name for path in paths}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows_of(sheet):
    text = sheet.read_text(encoding="utf-8-sig")
    return list(csv.DictReader(text.splitlines(), delimiter=";" if text.startswith("path;") else ","))


def edit(sheet, label_for, save_as=None, columns=None):
    """Type into the label column and save, as a spreadsheet with semicolons would. `label_for` takes a row."""
    rows = [row | {"label": label_for(row)} for row in rows_of(sheet)]
    with (save_as or sheet).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns or rows[0], delimiter=";", extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return save_as or sheet


def type_in(sheet, paths, label, **options):
    names = {Path(path).name for path in paths}
    return edit(sheet, lambda row: label if Path(row["path"]).name in names else row["label"], **options)
