import ast
import re
import subprocess
import sys
import textwrap

import jupytext
import nbformat
import pytest

from combemb_lib.cli import notebooks
from combemb_lib.locations import NOTEBOOKS

SCRIPTS = notebooks.find([], NOTEBOOKS / "scripts", ".py")
each_script = pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
each_notebook = pytest.mark.parametrize("path", notebooks.find([]), ids=lambda path: path.stem)


def test_every_script_has_its_notebook():
    assert [script.stem for script in SCRIPTS] == [path.stem for path in notebooks.find([])] != []


def answers(notebook):
    """The code of the exercises' answers."""
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    folded = "\n".join(re.findall(r"<details>.*?</details>", prose, re.DOTALL))
    return [textwrap.dedent(code) for code in re.findall(r"```python\n(.*?)```", folded, re.DOTALL)]


@each_script
def test_runs_with_its_answers_in_the_smoke_profile_from_an_empty_folder(script, tmp_path):
    notebook, path = jupytext.read(script), tmp_path / f"{script.stem}.ipynb"
    notebook.metadata = {"kernelspec": notebooks.KERNEL}
    notebook.cells += map(nbformat.v4.new_code_cell, answers(notebook))
    nbformat.write(notebook, path)
    executed = notebooks.execute(path, tmp_path / "executed.ipynb", {"profile": "smoke"}, cwd=tmp_path)
    assert any("image/png" in output.get("data", {}) for cell in executed.cells for output in cell.get("outputs", []))
    assert not (tmp_path / "figures").exists()


@each_notebook
def test_agrees_with_its_script(path):
    def cells(notebook):
        return [(cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in notebook.cells]

    script = jupytext.read(NOTEBOOKS / "scripts" / f"{path.stem}.py")
    assert cells(nbformat.read(path, 4)) == cells(script), f"Run `combemb refresh {path.name[:2]}`."


@each_notebook
def test_is_committed_executed_and_tidy(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert notebooks.tidy(nbformat.read(path, 4)) == notebook
    text = re.sub(r'"image/\w+": "[^"]*"', "", path.read_text(encoding="utf-8"))
    assert not re.findall(r"/(?:tmp|home|Users|root|opt|work|var)/\S*|\b[A-Z]:\\\\\w+", text)


@each_notebook
def test_papermill_sees_every_parameter_and_the_next_cell_checks_them(path):
    code = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert code[0].metadata.tags == ["parameters"] and "params = Parameters(" in code[1].source
    assigned = [statement.targets[0].id for statement in ast.parse(code[0].source).body]
    assert list(notebooks.default_parameters(path)) == assigned


@each_script
def test_no_cell_reads_a_parameter_unchecked_or_a_config_that_another_cell_made(script):
    def names(cell, context):
        nodes = ast.walk(ast.parse(cell.source))
        return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}

    first, *rest = (cell for cell in jupytext.read(script).cells if cell.cell_type == "code")
    for cell in rest:
        assert not names(first, ast.Store) & (names(cell, ast.Load) | names(cell, ast.Store)), cell.source
        assert "config" not in names(cell, ast.Load) - names(cell, ast.Store), cell.source


def plain_papermill(folder, *arguments):
    command = [sys.executable, "-m", "papermill", *notebooks.find(["06"]), "out.ipynb", "-p", "profile", "smoke"]
    return subprocess.run([*command, *arguments], cwd=folder, capture_output=True, encoding="utf-8")


def test_plain_papermill_stops_at_a_misspelt_name(tmp_path):
    outcome = plain_papermill(tmp_path, "-p", "bitz", "12")
    assert outcome.returncode and "Did you mean 'bits'?" in outcome.stderr


def test_plain_papermill_reads_lists_numbers_and_booleans_given_as_text(tmp_path):
    arguments = "-p", "bits", "[8,16]", "-p", "methods", "combemb", "-y", "settings: {learning_rate: 2e-4, amp: false}"
    outcome = plain_papermill(tmp_path, *arguments)
    assert outcome.returncode == 0, outcome.stderr
    table = (tmp_path / "runs/smoke/retrieval_map_groceries.tex").read_text()
    assert "{8 bits}" in table and "{16 bits}" in table
