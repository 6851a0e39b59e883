import numpy as np
import pytest
import torch
from sklearn.preprocessing import normalize

from combemb_lib import load_dataset, load_model
from combemb_lib.backbones import DINOV2, DINOV2_INT8, build_backbone
from combemb_lib.datasets import frozen_features
from combemb_lib.methods import ITQ


@pytest.fixture(scope="module")
def pictures():
    return load_dataset("groceries").pictures[::200]


@pytest.mark.parametrize("size", ["", "@112"])
def test_features_are_close_to_float32_and_cached_apart(pictures, size):
    exact, rounded = (frozen_features(pictures, name + size, "cpu") for name in (DINOV2, DINOV2_INT8))
    assert (normalize(exact) * normalize(rounded)).sum(axis=1).min() > 0.98
    assert not np.array_equal(exact, rounded)


def test_features_depend_on_neither_the_batch_nor_the_threads(pictures, monkeypatch):
    backbone = build_backbone(DINOV2_INT8, pictures.shape[1:])
    images = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255
    alone = torch.cat([backbone(image[None]) for image in images])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(backbone(images), alone)


def test_a_stored_model_keeps_its_precision_on_another_machine(pictures, tmp_path, monkeypatch):
    model = ITQ(bits=2, device="cpu").fit(pictures)
    model.save(tmp_path / "model")
    monkeypatch.setattr("combemb_lib.backbones.fastest_dinov2", lambda device: DINOV2)
    loaded = load_model(tmp_path / "model")
    assert loaded.backbone_ == DINOV2_INT8
    assert np.array_equal(loaded.score_tables(pictures), model.score_tables(pictures))
