import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.datasets import Dataset
from combemb_lib.experiments import PRESETS, Config, grid, named_rows, run
from combemb_lib.experiments.config import novel_classes
from combemb_lib.locations import CHECKOUT
from combemb_lib.methods import METHODS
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
        ({"split": -1}, "split must be"),
        ({"settings": {"gpq": {"temperature": 1}}}, "no GPQ setting 'temperature'"),
        ({"settings": {"gqp": {"steps": 1}}}, "Did you mean 'gpq'"),
        ({"method": "no_such_module.Mine"}, "Cannot import the method"),
        ({"method": "PQ, byte piece"}, "Did you mean 'PQ, byte pieces'"),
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


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    source = "from combemb_lib import CombEmb\nclass Mine(CombEmb):\n    spread: float = 1.0\n"
    (tmp_path / "her_methods.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)


def test_a_method_by_module_and_class_takes_its_own_settings_and_its_parents(own_module):
    config = Config(settings={"temperature": 0.5, "her_methods.Mine": {"spread": 2.0}})
    mine = config.replace(method="her_methods.Mine")
    assert (mine.build(blobs()).spread, mine.build(blobs()).temperature) == (2.0, 0.5)
    assert mine.describe()["label"] == "Mine" and config.overrides == {"temperature": 0.5}
    with pytest.raises(TypeError, match="not a subclass"):
        Config(method="collections.Counter")


@pytest.mark.parametrize(("name", "rival"), [("temperature", "gcd"), ("pair_threshold", "ncl"), ("piece_width", "opq")])
def test_a_keyword_that_is_only_spelt_alike_stays_with_its_method(name, rival):
    assert hasattr(METHODS[rival](), name)
    assert Config(settings={name: 1, "backbone": "pixels"}).replace(method=rival).overrides == {"backbone": "pixels"}


def test_settings_under_a_name_reach_that_method_alone_and_a_row_keeps_what_defines_it():
    config = Config(settings={"steps": 5, "meta_weight": 2.0, "gpq": {"steps": 7}, "O->P": {"steps": 9}})
    steps = {name: config.replace(method=name).overrides["steps"] for name in ("GPQ", "kmeans-labels", "O→P", "C→C")}
    assert steps == {"GPQ": 7, "kmeans-labels": 5, "O→P": 9, "C→C": 5}
    assert config.replace(method="No meta-class loss").overrides["meta_weight"] == 0
    assert config.replace(method="gpq", settings={"steps": 3}).overrides == {"steps": 3}


def test_a_named_row_leaves_nothing_behind():
    plain = Config(method="Refined k-means, count estimated", task="discovery").replace(method="ss-kmeans")
    assert plain.count_given and not plain.overrides and plain.describe()["label"] == "Semi-supervised k-means"


def test_rows_need_labels_of_their_own():
    slow = {"method": "combemb", "settings": {"steps": 9}}
    assert list(named_rows(["combemb", "CombEmb", slow | {"label": "Slow"}])) == ["CombEmb", "Slow"]
    with pytest.raises(ValueError, match="Two different rows"):
        named_rows(["combemb", slow])


@given(st.integers(8, 40))
def test_seeded_splits_all_differ_and_hold_a_quarter_of_the_classes(n_classes):
    splits = [tuple(novel_classes(n_classes, split)) for split in range(20)]
    assert len(set(splits)) == 20 and {len(set(split)) for split in splits} == {-(-n_classes // 4)}


def test_a_seeded_split_keeps_its_classes_under_every_seed_and_runs_out():
    first, second = (Config(dataset=blobs(), split=7, seed=seed).load()[1] for seed in (0, 1))
    assert first.novel.tolist() == second.novel.tolist() and first.labelled.tolist() != second.labelled.tolist()
    with pytest.raises(ValueError, match="only 4 different splits"):
        novel_classes(4, 4)


def test_the_manuals_extra_loss_term_trains_and_costs_no_forward_pass(tmp_path, monkeypatch):
    manual = (CHECKOUT / "docs" / "experiments.md").read_text(encoding="utf-8")
    (tmp_path / "spread.py").write_text(re.search(r"`spread.py`:\s+```python(.*?)```", manual, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    data, passes, models = blobs(), [], []
    for method in "combemb", "spread.Spread":
        model, calls = Config(method=method, settings={"steps": 3, "batch_size": 16}).build(data), []
        with torch.nn.modules.module.register_module_forward_hook(lambda *_, calls=calls: calls.append(1)):
            models.append(model.fit(data.inputs, np.where(data.labels < 5, data.labels, -1)))
        passes.append(len(calls))
    assert passes[0] == passes[1] > 0 and models[1].history_[-1]["spread"] < 0
    assert not np.allclose(models[0].transform(data.inputs), models[1].transform(data.inputs))
