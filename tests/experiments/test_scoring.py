import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize

from combemb_lib.baselines.controls import Uncompressed
from combemb_lib.datasets import open_set_split
from combemb_lib.experiments import (
    Config,
    choose_settings,
    hidden_class_score,
    retrieval_scores,
    run,
    scoring,
    sweep,
    table,
)
from tests.experiments.toy import blobs


class FirstColumns(Uncompressed):
    width: int = 16

    def _embed(self, inputs):
        return inputs[:, : self.width]


@pytest.mark.parametrize("multi_label", [False, True])
def test_cosine_map_agrees_with_scikit_learn_across_blocks(multi_label, monkeypatch):
    monkeypatch.setattr(scoring, "SCORES_AT_ONCE", 20_000)
    data = blobs(per_class=100, spread=1.5)
    flags = np.eye(10, dtype=int)[data.labels]
    if multi_label:
        flags[::2, 0] = 1  # a seen concept, which must not make two images relevant
    labels = flags if multi_label else data.labels
    split = open_set_split(labels, novel=[1, 4, 5])
    model = Uncompressed().fit(data.inputs[split.train], split.training_labels(labels))
    scores, curves = retrieval_scores(model, data.inputs, labels, split)

    rows, novel = normalize(data.inputs), flags[:, split.novel]
    precisions = [
        average_precision_score(novel[split.unlabelled] @ novel[query] > 0, rows[split.unlabelled] @ rows[query])
        for query in split.query
    ]
    assert scores["map"] == pytest.approx(np.mean(precisions))
    assert np.trapezoid(curves["precision"], curves["recall"]) == pytest.approx(scores["map"], abs=0.06)


def test_seen_queries_cannot_find_themselves():
    noise = Config(dataset=blobs(per_class=8, spread=1000), method="features")
    assert run(noise).scores["seen_map"] < 0.3  # finding oneself first would be worth a third or more


def test_chance_is_the_share_of_relevant_items():
    assert run(Config(dataset=blobs(), method="chance")).curves["precision_at_k"] == pytest.approx(0.1)


@pytest.mark.parametrize("task", ["retrieval", "discovery"])
def test_hiding_classes_finds_the_better_setting(task):
    data = blobs()
    best, summary = choose_settings(FirstColumns(), data.inputs, data.labels, {"width": [2, 16]}, repeats=2, task=task)
    assert best == {"width": 16} and summary["settings"].tolist() == [{"width": 16}, {"width": 2}]


def test_hiding_classes_takes_names_and_ignores_unlabelled_rows():
    data = blobs()
    names = [data.class_names[label] if label < 7 else None for label in data.labels]
    named, plain = data.labels < 7, FirstColumns()
    expected = hidden_class_score(plain, data.inputs[named], data.labels[named])
    assert hidden_class_score(plain, data.inputs, names).equals(expected)


def uneven():
    data = blobs(per_class=60, spread=1.5)
    return data.subset((data.labels != 4) | (np.arange(len(data)) < 100))


@pytest.mark.parametrize("method", ["features", "pq"])
def test_class_scores_are_the_parts_of_the_overall_map(method):
    result = run(Config(dataset=uneven(), method=method))
    classes, sizes = np.unique(result.data.labels[result.split.query], return_counts=True)
    by_class = result.curves["class_scores"]
    assert result.curves["class_ids"].tolist() == classes.tolist()
    assert result.scores["map"] == pytest.approx(np.average(by_class, weights=sizes))
    assert result.scores["balanced_map"] == pytest.approx(by_class.mean()) != result.scores["map"]


def test_class_accuracies_are_the_parts_of_the_overall_accuracy():
    result = run(Config(dataset=uneven(), method="kmeans", task="discovery"))
    sizes, by_class = np.bincount(result.data.labels[result.split.unlabelled]), result.curves["class_scores"]
    assert result.scores["all"] == pytest.approx(np.average(by_class, weights=sizes))
    assert result.scores["balanced_novel"] == pytest.approx(by_class[result.split.novel].mean())


def test_queries_with_a_copy_in_the_database_are_counted_and_reported():
    data = blobs()
    data.inputs[data.labels == 4] = data.inputs[4]
    with pytest.warns(UserWarning, match="15 queries have an exact copy"):
        runs = sweep([Config(dataset=data, method="features")])
    assert "15 of a run's queries" in table(runs).caption


def test_new_scoring_code_scores_the_cached_model_again(monkeypatch):
    config, reports = Config(dataset=blobs(), settings={"steps": 2, "batch_size": 16}), []
    first = run(config)
    monkeypatch.setattr("combemb_lib.experiments.runs.retrieval_scores", lambda *arguments: ({"map": -1}, {}))
    second = run(config, reports.append)
    assert second.scores == {"map": -1} and second.folder == first.folder and not reports
