from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from papermill.translators import PythonTranslator

from combemb_lib.cli.parameters import check_parameters, read_parameter

CELL = """
dataset = "digits"
profile = "quick"  # a comment
bits = [12, 24]
split = 0
seed = 0
amp = True
lr = 1e-3
settings = {}
output_dir = "figures"
"""


def notebook(cell=CELL, **parameters):
    """The namespace of a kernel that has run the parameters cell, and papermill's if there are parameters."""
    cells = [cell, PythonTranslator.codify(parameters)] if parameters else [cell]
    namespace = {"In": ["", *cells, "config = check_parameters(globals())"]}
    for each in cells:
        exec(each, namespace)
    namespace["config"] = check_parameters(namespace)
    return namespace


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("amp", "false", False),
        ("amp", "FALSE", False),
        ("bits", "[12,24]", [12, 24]),
        ("bits", "12, 48", [12, 48]),
        ("bits", 48, [48]),
        ("lr", "2e-4", 2e-4),
        ("lr", 1, 1.0),
        ("seed", " 3", 3),
        ("dataset", 2024, "2024"),
        ("split", "1", 1),
        ("split", "[1,4,5]", [1, 4, 5]),
        ("split", "[dog, 007, no]", ["dog", "007", "no"]),
        ("settings", {"learning_rate": "2e-4", "amp": "false"}, {"learning_rate": 2e-4, "amp": False}),
        ("settings", "{learning_rate: 2e-4, augment: none}", {"learning_rate": 2e-4, "augment": "none"}),
        ("settings", '{"amp": false, "epochs": null}', {"amp": False, "epochs": None}),
        ("settings", "{'epochs': None, 'steps': 5}", {"epochs": None, "steps": 5}),
    ],
)
def test_spellings_mean_what_they_say(name, given, meant):
    value = notebook(**{name: given})[name]
    assert value == meant and type(value) is type(meant)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bitz": 12}, "no parameter 'bitz'. Did you mean 'bits'"),
        ({"bits": "many"}, "bits must be a whole number"),
        ({"bits": "[]"}, "bits is empty"),
        ({"seed": 1.5}, "seed must be a whole number"),
        ({"seed": "[0,1]"}, "seed must be a whole number"),
        ({"amp": "maybe"}, "true or false"),
        ({"lr": True}, "lr must be a number"),
        ({"profile": "smok"}, "Did you mean 'smoke'"),
        ({"settings": "{lr: 1}"}, "no CombEmb setting 'lr'"),
    ],
)
def test_mistakes_stop_the_run(parameters, message):
    with pytest.raises(ValueError, match=message):
        notebook(**parameters)


@given(st.lists(st.integers(1, 999), min_size=1), st.sampled_from(["[{}]", "{}", "({})"]), st.sampled_from([",", ", "]))
def test_any_list_of_numbers(numbers, brackets, comma):
    assert read_parameter("bits", brackets.format(comma.join(map(str, numbers))), [24]) == numbers


def test_smoke_figures_stay_out_of_the_real_folder():
    assert notebook()["output_dir"] == Path("figures")
    assert notebook(profile="smoke")["output_dir"] == Path("runs/smoke")
    assert notebook(profile="smoke", output_dir="mine")["output_dir"] == Path("mine")


def test_the_checking_cell_can_be_run_again_and_the_parameters_edited():
    namespace = notebook(CELL.replace("[12, 24]", "list(range(8, 17, 8))").replace('"figures"', 'f"{dataset}"'))
    namespace["In"] += ["x = 1", namespace["In"][-1]]
    assert check_parameters(namespace).bits == 8 and namespace["output_dir"] == Path("digits")
