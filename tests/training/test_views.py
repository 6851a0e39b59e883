"""A frozen backbone embeds a few versions of each image once, and batches draw from those."""

import numpy as np
import torch
from torch import nn

from combemb_lib import CombEmb
from combemb_lib.datasets.features import View, frozen_features
from combemb_lib.training import Batches
from combemb_lib.training.augment import zoom
from combemb_lib.training.batches import ViewedFeatures

IMAGES = np.random.default_rng(0).integers(256, size=(24, 6, 6, 3), dtype=np.uint8)


def test_a_view_depends_on_the_image_and_its_number_alone(tmp_path, monkeypatch):
    first, second = (frozen_features(IMAGES, nn.Flatten(), view=View(zoom, number)) for number in (1, 2))
    monkeypatch.setenv("COMBEMB_DATA", str(tmp_path))
    np.testing.assert_array_equal(frozen_features(IMAGES[:4:-1], nn.Flatten(), view=View(zoom, 1)), first[:4:-1])
    assert (first != second).any(1).all() and (first != frozen_features(IMAGES, nn.Flatten())).any(1).all()


def test_a_batch_holds_two_different_views_of_each_chosen_row():
    stored = [np.stack([np.arange(30), np.full(30, number)], 1).astype(np.float32) for number in range(3)]
    chosen = ViewedFeatures.of(stored)[10:]
    batches = Batches(chosen, np.full(20, -1), lambda rows: rows, size=20, device=torch.device("cpu"))
    batches.load(0, 0)
    batch = batches.make()
    assert all((view[:, 0] == batch.rows + 10).all() for view in batch.views)
    assert (batch.views[0][:, 1] != batch.views[1][:, 1]).all() and len(batch.views[0][:, 1].unique()) > 1


def test_the_number_and_kind_of_views_shape_the_training():
    def last_loss(**settings):
        model = CombEmb(backbone=nn.Flatten(), frozen=True, steps=2, **settings)
        return model.fit(IMAGES, np.arange(24) % 3 - 1).history_[-1]["loss"]

    assert last_loss(frozen_views=1) == last_loss(augment="drop")
    assert len({last_loss(), last_loss(frozen_views=1), last_loss(augment="turn")}) == 3
