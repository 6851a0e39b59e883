from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from papermill.translators import PythonTranslator

from combemb_lib import CombEmb
from combemb_lib.cli.parameters import Parameters, read_parameter

CELL = """
dataset = "digits"
profile = "quick"  # a comment
bits = [12, 24]
split = 0
seed = 0
amp = True
lr = 1e-3
settings = {}
output_dir = ""
"""


def notebook(**injected):
    """The variables of a kernel that has run the parameters cell, papermill's cell and the imports."""
    variables = {}
    exec(CELL + PythonTranslator.codify(injected), variables)
    variables["params"] = Parameters(variables, bits=list[int], amp=bool, lr=float)
    return variables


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
        ("split", '["2", "3"]', ["2", "3"]),
        ("split", "[dog, 007, no]", ["dog", "007", "no"]),
        ("settings", {"learning_rate": "2e-4", "amp": "false"}, {"learning_rate": 2e-4, "amp": False}),
        ("settings", "{learning_rate: 2e-4, augment: none}", {"learning_rate": 2e-4, "augment": "none"}),
        ("settings", '{"amp": false, "epochs": null}', {"amp": False, "epochs": None}),
        ("settings", "{'epochs': None, 'steps': 5}", {"epochs": None, "steps": 5}),
    ],
)
def test_spellings_mean_what_they_say(name, given, meant):
    value = getattr(notebook(**{name: given})["params"], name)
    assert value == meant and type(value) is type(meant)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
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
        notebook(**parameters)["params"].config()


@given(st.lists(st.integers(1, 999), min_size=1), st.sampled_from(["[{}]", "{}", "({})"]), st.sampled_from([",", ", "]))
def test_any_list_of_numbers(numbers, brackets, comma):
    assert read_parameter("bits", brackets.format(comma.join(map(str, numbers))), list[int]) == numbers


def test_a_list_may_hold_dicts_of_settings():
    methods = read_parameter("methods", "[pq, {method: gpq, settings: {learning_rate: 2e-4}}]", list)
    assert methods == ["pq", {"method": "gpq", "settings": {"learning_rate": 2e-4}}]


def test_smoke_figures_stay_out_of_the_real_folder_unless_it_is_named():
    assert notebook()["params"].output_dir == Path("figures")
    assert notebook(profile="smoke")["params"].output_dir == Path("runs/smoke")
    assert notebook(profile="smoke", output_dir="figures")["params"].output_dir == Path("figures")


def test_the_view_follows_the_variables_and_changes_none():
    variables = notebook(bits="[12,24]")
    params = variables["params"]
    assert params.config().bits == 12 and variables["bits"] == "[12,24]" and variables["output_dir"] == ""

    variables.update(bits=48, seed=np.int64(3), split=[1, 2], settings={"steps": 5})
    config = params.config(settings={"batch_size": 8})
    assert (config.bits, config.seed, config.settings) == (48, 3, {"steps": 5, "batch_size": 8})
    assert list(config.load()[1].novel) == [1, 2] and variables["settings"] == {"steps": 5}
    with pytest.raises(AttributeError, match="bits = 8"):
        params.bits = 8


def test_a_misspelt_name_in_jupyterlab_is_pointed_out_and_other_variables_are_not(recwarn):
    variables = notebook(x=1, seen=[1], data="mine")
    variables["params"].config()
    assert not recwarn
    variables["bit"] = 48
    with pytest.warns(UserWarning, match="Did you mean `bits`"):
        variables["params"].config()


def test_a_recipe_leaves_alone_what_the_parameters_do_not_set():
    variables = notebook()
    params = variables["params"]
    data, _ = params.config().load()
    assert params.recipe(CombEmb, data) == {}
    variables.update(profile="smoke", settings={"temperature": 0.5})
    assert params.recipe(CombEmb, data).items() >= {"steps": 20, "temperature": 0.5}.items()
