import re

import matplotlib as mpl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import is_math_text
from PIL import Image

from combemb_lib.methods import METHODS
from combemb_lib.plots.layout import short_names
from combemb_lib.plots.looks import BUILT_IN
from combemb_lib.plots.style import COLUMN, noted, paper_style, plain, save_figure, subplots


@paper_style()
def example():
    figure, ax = subplots()
    ax.plot([0, 1], [0, 1])
    ax.set(title=plain(r"$\nonsense$ café"), xlabel=r"$\gamma$")
    return figure


def test_pdf_has_column_width_and_truetype_fonts(tmp_path):
    save_figure(example(), tmp_path / "new folder" / "v1.2")
    pdf = (tmp_path / "new folder" / "v1.2.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"STIX" in pdf
    assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) == 72 * COLUMN
    with Image.open(tmp_path / "new folder" / "v1.2.png") as preview:
        assert preview.width == 200 * COLUMN


@pytest.mark.parametrize("suffix", ["pdf", "png"])
def test_a_rerun_gives_the_same_bytes(tmp_path, monkeypatch, suffix):
    for name, date in ("first", "0"), ("second", "1000000"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", date)
        save_figure(example(), tmp_path / name)
    assert (tmp_path / f"first.{suffix}").read_bytes() == (tmp_path / f"second.{suffix}").read_bytes()


def test_drawing_changes_no_global_setting():
    before = dict(mpl.rcParams.find_all("font|size"))
    assert example()._repr_png_().startswith(b"\x89PNG")
    assert dict(mpl.rcParams.find_all("font|size")) == before


@given(st.text("$\\_^{a", max_size=30))
def test_plain_text_is_never_maths_and_reads_as_typed(text):
    assert not is_math_text(plain(text))
    assert plain(text).replace(r"\$", "$") == text


def test_methods_with_codes_differ_without_colour():
    markers = [BUILT_IN[name][1] for name, method in METHODS.items() if hasattr(method, "bits") and name in BUILT_IN]
    assert len(markers) == len(set(markers)) >= 7


def test_a_note_goes_with_each_saved_file_and_leaves_the_figure_alone(tmp_path):
    figure = save_figure(noted(example(), r"600 steps, $\oops$"), tmp_path / "figure")
    assert (tmp_path / "figure.txt").read_text() == "600 steps, $\\oops$\n" and not figure.texts
    assert b"/Subject (600 steps" in (tmp_path / "figure.pdf").read_bytes()
    with Image.open(tmp_path / "figure.png") as preview:
        assert preview.height > 200 * figure.get_figheight() + 20


@given(st.lists(st.text("ab_", min_size=1, max_size=12), unique=True), st.integers(4, 12))
def test_different_names_are_never_shortened_to_one(endings, limit):
    names = [f"hydromedusae_{ending}_side" for ending in endings]
    assert len(set(short_names(names, limit))) == len(names)


def test_a_long_name_loses_its_middle():
    assert short_names(["Bay_breasted_Warbler", "echinoderm_larva_pluteus_early"], 20) == [
        "Bay breasted Warbler",
        "echinoderm… early",
    ]
