import base64
import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from combemb_lib.cli import command as cli
from combemb_lib.cli import notebooks
from combemb_lib.locations import data_dir

SCRIPT = """# %% [markdown]
# # A lesson

# %% tags=["parameters"]
word = "plain"
output_dir = "out"

# %%
import sys
from pathlib import Path
from string import digits

from combemb_lib.cli import Parameters

params = Parameters(globals(), word=str)
Path("seen.txt").write_text(repr(word))
print("noise", file=sys.stderr)
print("1%\\r100%", flush=True)
print(object(), flush=True)
if word == "talkative":
    import warnings

    import my_module

    for place in range(2):
        warnings.warn_explicit("Skipped:\\n  a.jpg", UserWarning, "cell", place)
    Path(output_dir, my_module.NAME).write_text("")
if word == "widget":
    import ipywidgets

    ipywidgets.interact(lambda x=1: x / 0)
assert word != "fail", "as asked"
"""


@pytest.fixture
def lesson(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "notebooks" / "scripts" / "00_lesson.py").parent.mkdir(parents=True)
    script.write_text(SCRIPT)
    return script


def test_copying_keeps_a_users_edits(tmp_path):
    cli.main(["copy", str(tmp_path)])
    edited, deleted, *_ = sorted(tmp_path.glob("*.ipynb"))
    edited.write_text("mine")
    deleted.unlink()
    cli.main(["copy", str(tmp_path)])
    assert edited.read_text() == "mine" and len(list(tmp_path.glob("*.ipynb"))) == len(notebooks.find([]))


def test_the_bare_command_opens_jupyterlab_on_the_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = []
    monkeypatch.setattr(subprocess, "call", lambda command, cwd: calls.append((command, list(cwd.glob("*.ipynb")))))
    with pytest.raises(SystemExit):
        cli.main([])
    assert calls[0][0] == [sys.executable, "-m", "jupyterlab"] and calls[0][1]


def test_names_and_mistakes():
    assert notebooks.find(["6"]) == notebooks.find(["retrieval"]) == notebooks.find(["06_retrieval.ipynb"])
    for arguments, message in (["99"], "06_retrieval"), (["06", "-p", "bitz", "12"], "Did you mean 'bits'"):
        with pytest.raises(SystemExit, match=message):
            cli.main(["run", *arguments])


def test_measure_offers_the_library_s_studies_and_the_other_commands_start_without_torch(capsys):
    from combemb_lib.studies import STUDIES

    cli.main(["measure", "list"])
    assert capsys.readouterr().out.split() == list(STUDIES)
    for arguments, message in (["retreival", "digits"], "'retrieval'"), (["retrieval"], "Name a data set"):
        with pytest.raises(SystemExit, match=message):
            cli.main(["measure", *arguments])
    subprocess.run([sys.executable, "-c", f"import sys, {cli.__name__}; assert 'torch' not in sys.modules"], check=True)


def test_refresh_gives_the_same_tidy_bytes_twice_and_run_passes_values_as_typed(lesson, tmp_path):
    first = (target := notebooks.refresh(lesson, tmp_path)).read_bytes()
    assert notebooks.refresh(lesson, tmp_path).read_bytes() == first
    assert [output.text for output in nbformat.read(target, 4).cells[2].outputs] == ["<object object>\n"]

    cli.main(["run", str(target), "-p", "word", "007"])
    assert (tmp_path / "seen.txt").read_text() == "'007'"
    for word, message in ("fail", "AssertionError: as asked"), ("widget", "ZeroDivisionError"):
        with pytest.raises(SystemExit, match=message):
            cli.main(["run", str(target), "-p", "word", word])
    with pytest.raises(SystemExit, match="overwrite"):
        cli.main(["run", str(target), "--to", "notebooks"])
    assert target.read_bytes() == first


def test_tidy_drops_widgets_and_this_machines_folders():
    widget = new_output("display_data", {notebooks.WIDGET_VIEW: {"model_id": "a"}, "text/plain": "Box()"})
    cell = new_code_cell("x", outputs=[widget, new_output("stream", text=f"in {data_dir()}/runs\n")])
    tidied = notebooks.tidy(new_notebook(cells=[cell], metadata={"widgets": {}, "papermill": {}}))
    assert [output.text for output in tidied.cells[0].outputs] == ["in data/runs\n"]
    assert set(tidied.metadata) == {"kernelspec", "language_info"}


def test_run_imports_from_the_working_folder_repeats_warnings_and_names_what_it_wrote(lesson, tmp_path, capsys):
    notebook = jupytext.read(lesson)
    notebook.metadata = {"kernelspec": notebooks.KERNEL}
    nbformat.write(notebook, "lesson.ipynb")
    Path("my_module.py").write_text("NAME = 'new.csv'")
    Path("mine").mkdir()
    Path("mine/old.csv").write_text("")
    cli.main(["run", "lesson.ipynb", "-p", "word", "talkative", "-p", "output_dir", "mine"])
    printed = capsys.readouterr()
    assert printed.out == f"Wrote {Path('runs/lesson.ipynb')}\nWrote {Path('mine/new.csv')}\n"
    assert printed.err.count("Warning: Skipped:\n  a.jpg\n") == 1 and "noise" not in printed.err


def test_tidy_keeps_photographs_as_jpeg_and_charts_as_png():
    from combemb_lib import load_dataset
    from combemb_lib.plots import plot_contact_sheet, subplots

    photographs = plot_contact_sheet(load_dataset("groceries"), [range(8), range(100, 108)])
    pictures = [base64.b64encode(figure._repr_png_()).decode() for figure in (photographs, subplots()[0])]
    cell = new_code_cell(outputs=[new_output("display_data", {"image/png": picture}) for picture in pictures])
    outputs = notebooks.tidy(new_notebook(cells=[cell])).cells[0].outputs
    assert [list(output.data) for output in outputs] == [["image/jpeg"], ["image/png"]]
