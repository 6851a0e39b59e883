"""The lab's checks, on the lessons' own cells: as written, left blank, and with a student's usual mistakes."""

import linecache
import re

import jupytext
import pytest

from combemb_lib.cli import notebooks
from combemb_lib.cli.exercises import BLANK, as_exercises
from combemb_lib.lessons.feedback import CHECKS, NotYet
from combemb_lib.locations import NOTEBOOKS

LESSONS = [jupytext.read(path) for path in notebooks.find(["02", "03", "04"], NOTEBOOKS / "scripts", ".py")]
CELLS = [cell.source for lesson in LESSONS for cell in lesson.cells if cell.cell_type == "code"]
CHECKED = {found[1]: cell for cell in CELLS if (found := re.search(r"^check\((\w+)\)$", cell, re.MULTILINE))}


@pytest.fixture(scope="module")
def run():
    """Runs a cell after the lessons' imports and definitions."""
    variables = {}
    for cell in CELLS:
        if cell.startswith("import "):
            exec(cell.partition("params = ")[0], variables)
        elif cell in CHECKED.values() or "def loss_terms" in cell:
            exec(cell, variables)

    def run(cell):
        linecache.cache["cell"] = len(cell), None, cell.splitlines(True), "cell"  # as IPython does
        exec(compile(cell, "cell", "exec"), dict(variables))

    return run


def test_every_key_line_is_in_a_checked_cell_and_each_blank_is_named(run):
    assert CHECKED.keys() == CHECKS.keys() and [cell for cell in CELLS if "# Key:" in cell] == [*CHECKED.values()]
    for cell in CHECKED.values():
        code = {"cell_type": "code", "source": cell}
        blanked = as_exercises({"cells": [{"cell_type": "markdown", "source": ""}, code]})["cells"][1][
            "source"
        ].splitlines()
        assert "# Key:" not in "".join(blanked)
        lines = cell.splitlines()
        for number in (number for number, line in enumerate(blanked) if BLANK in line):
            with pytest.raises(NotYet, match=f"still has a blank:\n *{re.escape(blanked[number].strip())}"):
                run("\n".join([*lines[:number], blanked[number], *lines[number + 1 :]]))


@pytest.mark.parametrize(
    ("name", "right", "wrong", "advice"),
    [
        ("class_embeddings", "loss.backward()", "loss.backward", "still zero"),
        ("class_embeddings", "loss = ", "loss = -", "has not learnt y"),
        ("one_set", "random.permutation(W.shape[1])", "np.arange(W.shape[1])", "same set"),
        ("one_set", "[:Q]", "[: Q + 1]", "more than Q"),
        ("one_set", "W[:, columns]", "W[:, columns].T", "each of the 12 rows"),
        ("score", "->bmk", "->bkm", r"should be \(B, M, K\)"),
        ("score", "bmd,mkd", "bmd,kmd", "fails on a small example, at\n +return torch.einsum"),
        ("embed", "dim=2", "dim=1", "over the M sets"),
        ("embed", "sharpness * s", "s / sharpness", "not divided"),
        ("Head", "D), dim=2)", "D))", "last axis"),
        ("Head", "normalize(self.prototypes, dim=2)", "self.prototypes", "each prototype"),
        ("meta_loss", " / temperature", "", "divide the scores"),
        ("meta_loss", "s.transpose", "s.detach().transpose", "no gradient"),
        ("find_positives", "normalize(pi[L:]) @ normalize(pi).T", "pi[L:] @ pi.T", "dot products"),
        ("similarity_loss", " / positives.sum(dim=1)", "", "number of positives"),
        ("similarity_loss", "each = -", "each = ", "wrong sign"),
        ("similarity_loss", "log_softmax", "softmax", "logarithm"),
        ("consistency_loss", ".detach()", "", "flows into the other view"),
        ("consistency_loss", ".mean()", ".mean() / 2", "holds .* where .* is right"),
        ("train", "optimiser.step()", "pass", "no weight moves"),
        ("train", "sum(terms.values())", "terms['meta']", "Is the loss the sum"),
        ("train", "2e-2", "2e-3", "ten times"),
        ("train", "optimiser.zero_grad()", "pass", "old gradients"),
        ("train", "schedule.step()", "pass", "never decays"),
    ],
)
@pytest.mark.filterwarnings("ignore:Detected call of")
def test_a_mistake_gets_its_own_advice(run, name, right, wrong, advice):
    assert right in CHECKED[name]
    with pytest.raises(NotYet, match=advice):
        run(CHECKED[name].replace(right, wrong))


@pytest.mark.parametrize(
    ("name", "ours", "hers"),
    [
        ("one_set", "random.permutation(W.shape[1])[:Q]", "random.choice(W.shape[1], Q, replace=False)"),
        ("score", 'torch.einsum("bmd,mkd->bmk", z, t)', "(t @ z[..., None]).squeeze(3)"),
        ("train", "sum(terms.values())", "terms['consistency'] + terms['similarity'] + terms['meta']"),
    ],
)
def test_another_right_answer_passes(run, name, ours, hers, capsys):
    assert ours in CHECKED[name]
    run(CHECKED[name].replace(ours, hers))
    assert f"{name} is right" in capsys.readouterr().out
