from dataclasses import replace

import numpy as np
import pytest
import torch

from combemb_lib import load_dataset, losses
from combemb_lib.combemb import CombinatorialHead
from combemb_lib.experiments import Config
from combemb_lib.lessons import Workbench, plot_trials, try_out, workbench

GROCERIES = Config(dataset="groceries")


class Head(CombinatorialHead):
    def __init__(self, width, M, K):
        super().__init__(width, M, K, 12)

    prototypes = property(lambda self: self.raw_prototypes)

    def forward(self, features):
        return super().forward(features, 20)


def labels_only(head, batch, sets):
    scores = head(batch.views[0]).scores[: batch.n_labelled]
    return losses.meta_loss(scores, losses.meta_targets(batch.labels, sets, 4), 0.15)


def test_training_helps_seen_classes_and_never_reads_hidden_labels():
    untrained, trained = (try_out(Head, loss, GROCERIES, steps=60) for loss in (None, labels_only))
    assert trained.scores["mAP, seen queries"] > untrained.scores["mAP, seen queries"] + 0.1

    data, split = GROCERIES.load()
    labels = data.labels.copy()
    labels[split.unlabelled] = np.random.default_rng(0).permutation(labels[split.unlabelled])
    misled = try_out(Head, labels_only, Config(dataset=replace(data, labels=labels), split=split), steps=60)
    assert torch.equal(misled.head.prototypes, trained.head.prototypes)


def test_a_large_data_set_is_sampled_and_keeps_every_seen_class(monkeypatch):
    monkeypatch.setattr(workbench, "MAX_ROWS", 5)
    bench = Workbench(Config(dataset=load_dataset("digits")))
    assert len(bench.unlabelled) == 5 and bench.y.unique().tolist() == list(range(7)) and bench.width == 64


def test_trials_on_other_rows_are_left_out_of_the_picture_by_name():
    trials = {"old": try_out(Head, None, GROCERIES), "kept": try_out(Head, None, GROCERIES)}
    trials["old"] = try_out(Head, None, GROCERIES.replace(split=1))
    with pytest.warns(UserWarning, match="changed since: kept"):
        assert [ax.get_title() for ax in plot_trials(trials).axes] == ["old"]
