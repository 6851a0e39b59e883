from dataclasses import replace

import numpy as np
import pytest

from combemb_lib.datasets import Dataset
from combemb_lib.experiments import PRESETS, Config, grid, run
from combemb_lib.methods import METHODS
from combemb_lib.studies.retrieval import STUDIES, study
from tests.experiments.toy import blobs

IMAGES = Dataset(np.zeros((20, 32, 32, 3), np.uint8), np.arange(20) % 10, list("abcdefghij"), "mine")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"method": "combem"}, "Did you mean 'combemb'"),
        ({"profile": "Quick"}, "Did you mean 'quick'"),
        ({"preset": "paper-cifar"}, "Did you mean 'paper-cifar10'"),
        ({"settings": {"learning_rat": 1}}, "Did you mean 'learning_rate'"),
        ({"settings": {"random_state": 1}}, "Set seed directly"),
        ({"split": 3}, "0, 1, 2 or a list"),
        ({"bits": 0}, "bits must be"),
        ({"protocol": "gcd"}, "discovery"),
    ],
)
def test_mistakes_are_named(fields, message):
    with pytest.raises(ValueError, match=message):
        Config(**fields)


def test_the_paper_profile_holds_the_supplements_numbers():
    model = Config(profile="paper").build(replace(IMAGES, name="cifar100"))
    assert (model.backbone, model.epochs, model.batch_size, model.learning_rate) == ("vgg", 200, 512, 2e-4)
    assert (model.temperature, model.pair_threshold, model.sharpness, model.prototype_rate) == (0.1, 0.95, 20, 100)
    assert (model.similarity_weight, model.consistency_weight, model.subspace_width) == (0.16, 12.5, 50)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("task", ["retrieval", "discovery"])
def test_every_preset_builds_every_method_on_images_and_on_features(preset, task):
    for method in METHODS:
        config = Config(method=method, preset=preset, task=task)
        assert config.build(IMAGES).backbone != "auto" and config.build(blobs()).backbone == "auto"


def test_a_preset_runs_offline_on_any_images_in_the_smoke_profile():
    settings = {"steps": 1, "batch_size": 4}
    result = run(Config(dataset=IMAGES, preset="paper-cifar10", profile="smoke", settings=settings))
    assert result.model.backbone == "vgg" and result.record["preset"] == "paper-cifar10"


def test_settings_outrank_the_preset():
    model = Config(preset="paper", settings={"steps": 7, "temperature": 0.5}).build(IMAGES)
    assert (model.steps, model.epochs, model.temperature) == (7, None, 0.5)


def test_another_method_keeps_only_the_settings_that_it_has():
    config = Config(settings={"temperature": 0.5, "backbone": "pixels"}, label="mine")
    assert config.replace(settings={"steps": 3}).settings == {"temperature": 0.5, "backbone": "pixels", "steps": 3}
    control = config.replace(method="features")
    assert (control.settings, control.label) == ({"backbone": "pixels"}, "")


def test_novel_classes_by_name_or_id():
    assert Config(dataset=blobs(), split=["class 2", 5]).load()[1].novel.tolist() == [2, 5]
    with pytest.raises(ValueError, match="no class 'clas 2'"):
        Config(dataset=blobs(), split=["clas 2"]).load()


def test_smoke_samples_every_class():
    data = blobs(per_class=300)
    data.labels[(data.labels == 9) & (np.arange(3000) < 2950)] = 0
    sample, _ = Config(dataset=data, profile="smoke").load()
    assert len(sample) == 2000 and np.sum(sample.labels == 9) == 5


def test_a_grid_runs_a_method_without_codes_once():
    assert len(grid(Config(), method=["combemb", "chance"], bits=[12, 24], split=[0, 1])) == 6
    with pytest.raises(TypeError, match="list"):
        grid(Config(), method="combemb")


@pytest.mark.parametrize("name", STUDIES)
def test_every_row_of_every_study_is_a_valid_config(name):
    assert [config.label for config in study(Config(), STUDIES[name])] == list(STUDIES[name])
