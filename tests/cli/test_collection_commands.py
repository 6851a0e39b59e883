from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from combemb_lib.cli import command as cli
from combemb_lib.collection import Collection

COLOURS = {"red": (240, 10, 10), "=green": (10, 240, 10)}


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    """Two classes with six labelled and two unlabelled images each, and a later image of each."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        for number, folder in enumerate([f"photos/{name}"] * 6 + ["photos/unlabelled"] * 2 + ["later"]):
            Path(folder).mkdir(parents=True, exist_ok=True)
            pixels = (colour + random.integers(-9, 9, (4, 4, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(f"{folder}/{name}{number}.png")
    Collection("photos", "results", backbone="pixels")


def test_export_writes_class_folders(capsys):
    cli.main(["export", "results", "sorted"])
    assert len(list(Path("sorted/confirmed/red").iterdir())) == 6 and len(list(Path("sorted").rglob("*.png"))) == 16
    assert f"Wrote {Path('sorted').resolve()}" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="holds no collection"):
        cli.main(["export", "photos", "elsewhere"])


@pytest.mark.filterwarnings("default")
def test_predict_prints_or_writes_a_sheet_and_overwrites_none(capsys):
    Path("later/broken.png").write_text("no image")
    cli.main(["predict", "results", "later"])
    printed = capsys.readouterr()
    assert [line.split("\t")[1] for line in printed.out.splitlines()] == ["=green", "red"]
    assert "Warning: " in printed.err and "broken.png" in printed.err

    cli.main(arguments := ["predict", "results", "later/=green8.png", "--output", "names.csv"])
    assert pd.read_csv("names.csv")["suggestion"].tolist() == ["'=green"]
    with pytest.raises(SystemExit, match="does not exist yet"):
        cli.main(arguments)
