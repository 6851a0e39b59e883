import warnings

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs

from combemb_lib.datasets import load_dataset
from combemb_lib.discovery import cluster_accuracy
from combemb_lib.experiments.discovery_recipes import CANDIDATES, published_settings
from combemb_lib.methods import METHODS, load_model

pytestmark = pytest.mark.filterwarnings("ignore:DualRank's local branch")

TRAINED = list(CANDIDATES)
X, TRUTH = make_blobs(240, 12, centers=4, cluster_std=2.0, random_state=0)
Y = np.where((TRUTH > 0) & (np.arange(240) % 2 == 0), 10 * TRUTH, -1)  # class 0 is novel
DIGITS = load_dataset("digits")
IMAGES, IMAGE_Y = DIGITS.inputs[:60], np.where(DIGITS.labels[:60] < 3, DIGITS.labels[:60], -1)


RECIPE = {"dtc": {"supervised_share": 3.0}, "gcd": {"supervised_weight": 0.8}}


def build(name, **settings):
    short = {"steps": 6, "batch_size": 32} if name in TRAINED else {}
    return METHODS[name](**short | settings)


def stop_in(stage):
    def callback(progress):
        if progress.stage == stage and progress.step >= 3:
            raise KeyboardInterrupt

    return callback


@pytest.mark.parametrize("name", [*TRAINED, "kmeans", "ss-kmeans"])
def test_each_method_finds_the_novel_class_and_can_be_saved(name, tmp_path):
    model = build(name, n_classes=4, **({"steps": 300} if name in TRAINED else {})).fit(X, Y)
    groups = model.discover(X, Y)
    assert min(cluster_accuracy(TRUTH[Y < 0], groups[Y < 0], [1, 2, 3])) > 0.9
    assert (model.discovery_.is_novel == (TRUTH == 0)).mean() > 0.9
    model.save(tmp_path / "model")
    assert (load_model(tmp_path / "model").discovery_.predict(X)[Y < 0] == groups[Y < 0]).all()


@pytest.mark.parametrize("name", ["dtc", "gcd"])
def test_methods_that_end_in_k_means_owe_their_accuracy_to_training(name):
    rng, truth = np.random.default_rng(0), np.arange(360) % 6
    distractions = 3 * rng.choice([-1, 1], (360, 3))  # they form clusters too, which only the labels can rule out
    rows = np.hstack([rng.normal(size=(6, 6))[truth] + 0.25 * rng.normal(size=(360, 6)), distractions])
    y = np.where((truth > 0) & (np.arange(360) < 200), truth, -1)

    def accuracy(**settings):
        groups = build(name, n_classes=6, **settings).fit(rows, y).discover(rows, y)
        return cluster_accuracy(truth[y < 0], groups[y < 0], range(1, 6)).all

    assert accuracy(steps=400, **RECIPE[name]) > accuracy(learning_rate=0.0) + 0.2


@pytest.mark.parametrize(
    ("name", "stages", "terms"),
    [
        ("dtc", "supervised warm-up main", "divergence consistency"),
        ("rankstats", "supervised main", "supervised pairs consistency"),
        ("ncl", "supervised main", "supervised pairs consistency same_class neighbours"),
        ("dualrank", "main", "supervised pairs consistency local_supervised local_pairs local_consistency mutual"),
        ("orca", "main", "supervised pairs balance uncertainty"),
        ("gcd", "main", "contrastive same_class"),
        ("simgcd", "main", "contrastive same_class supervised distillation balance"),
    ],
)
def test_on_images_every_stage_and_term_is_at_work_and_a_stopped_fit_resumes(name, stages, terms, tmp_path):
    settings = {"n_classes": 10} | ({"hard_negatives": True, "queue_size": 50} if name == "ncl" else {})
    whole = build(name, **settings).fit(IMAGES, IMAGE_Y)
    assert list(dict.fromkeys(row["stage"] for row in whole.history_)) == stages.split()
    assert {term for term, value in whole.history_[-1].items() if value} == {"stage", "step", "loss", *terms.split()}
    with pytest.raises(KeyboardInterrupt):
        build(name, **settings).fit(IMAGES, IMAGE_Y, callback=stop_in("main"), checkpoint_dir=tmp_path)
    resumed = build(name, **settings).fit(IMAGES, IMAGE_Y, checkpoint_dir=tmp_path)
    np.testing.assert_array_equal(resumed.transform(IMAGES), whole.transform(IMAGES))


@pytest.mark.parametrize("name", TRAINED)
def test_with_every_row_labelled_it_still_trains(name):
    model = build(name).fit(X, TRUTH)
    model.discover(X, TRUTH)
    assert np.isfinite(model.transform(X)).all() and model.discovery_.n_classes == 4


@pytest.mark.parametrize("name", TRAINED)
def test_recipes_and_defaults(name):
    defaults = METHODS[name]().get_params()
    assert any(candidate.items() <= defaults.items() for candidate in CANDIDATES[name])
    for preset in ("paper-cifar10", "paper-cifar100", "paper-cub"):
        assert METHODS[name](**published_settings(name, preset)).optimiser == "sgd"


@pytest.mark.parametrize(("n_classes", "preset"), [(10, "paper-cifar10"), (100, "paper-cifar100")])
def test_the_default_consistency_weight_meets_both_published_ones(n_classes, preset):
    default, published = build("rankstats"), build("rankstats", **published_settings("rankstats", preset))
    default.n_classes_ = published.n_classes_ = n_classes
    progress = torch.linspace(0, 1, 21)
    torch.testing.assert_close(default._consistency_weight(progress), published._consistency_weight(progress))


def test_the_count_is_estimated_and_another_count_falls_back_on_features():
    model = build("orca").fit(X, Y)
    model.discover(X, Y)
    assert model.discovery_.n_classes == 4 and not model.discovery_.clusters.count_was_given
    with pytest.warns(UserWarning, match="head for 4 classes"):
        groups = model.discover(X, Y, n_classes=5)
    assert groups.max() == 4 and (model.discovery_.predict(X)[Y < 0] == groups[Y < 0]).all()


def test_dualrank_warns_only_without_a_feature_map():
    with pytest.warns(UserWarning, match="needs a feature map"):
        build("dualrank", n_classes=4).fit(X, Y)
    with warnings.catch_warnings(action="error"):
        build("dualrank").fit(IMAGES, IMAGE_Y)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("orca", {"n_classes": 2}, "seen and novel"),
        ("simgcd", {"n_classes": 10**9}, "n_classes"),
        ("gcd", {"optimiser": "adam"}, "adamw"),
        ("rankstats", {"top_k": 0}, "top_k"),
        ("kmeans", {"n_classes": 2}, "n_classes"),
    ],
)
def test_bad_settings_are_named(name, settings, cause):
    with pytest.raises(ValueError, match=cause):
        build(name, **settings).fit(X, Y)


def test_simclr_resumes_and_one_checkpoint_serves_all_methods(tmp_path, monkeypatch):
    def fit(name, folder, images=IMAGES, y=IMAGE_Y, callback=None):
        monkeypatch.setenv("COMBEMB_DATA", str(tmp_path / folder))
        seen = []
        model = build(name, n_classes=10, simclr_epochs=8).fit(images, y, callback=callback or seen.append)
        return model, sum(progress.stage == "simclr" for progress in seen)

    whole, n_steps = fit("orca", "a")
    assert n_steps == 8 and whole.history_[7]["contrastive"] < whole.history_[0]["contrastive"]
    with pytest.raises(KeyboardInterrupt):
        fit("rankstats", "b", callback=stop_in("simclr"))
    other, n_steps = fit("gcd", "b", y=IMAGE_Y[::-1])
    assert n_steps == 5
    cached, n_steps = fit("orca", "b")
    assert n_steps == 0
    np.testing.assert_array_equal(cached.transform(IMAGES), whole.transform(IMAGES))
    first, second = (model.network_["backbone"] for model in (whole, other))
    assert all((a == b).all() for a, b in zip(first.early.parameters(), second.early.parameters(), strict=True))
    assert not all((a == b).all() for a, b in zip(first.last.parameters(), second.last.parameters(), strict=True))

    (checkpoint,) = (tmp_path / "b").rglob("*.safetensors")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    with pytest.warns(UserWarning, match="damaged"):
        assert fit("orca", "b")[1] == 8
    assert fit("orca", "b", images=255 - IMAGES)[1] == 8
