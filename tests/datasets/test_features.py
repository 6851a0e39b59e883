import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from combemb_lib.datasets import ImageFiles, features
from combemb_lib.datasets.features import frozen_features

IMAGES = np.random.default_rng(0).integers(256, size=(50, 6, 6, 3), dtype=np.uint8)


class Counted(nn.Module):
    """Counts the images that it embeds, apart from single probes, and is interrupted after `limit` of them."""

    seen, limit, gain = 0, None, 1

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 2, 5), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten())

    def forward(self, images):
        if len(images) > 1:
            if Counted.seen == Counted.limit:
                raise KeyboardInterrupt
            Counted.seen += len(images)
        return Counted.gain * self.layers(images)


@pytest.fixture
def network(tmp_path, monkeypatch):
    monkeypatch.setenv("COMBEMB_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(Counted, "seen", 0)
    return Counted()


def test_features_match_the_network_and_only_new_images_are_embedded(network):
    frozen_features(IMAGES[:30], network)
    rows = [*range(49, -1, -1), 45, 45]
    found = frozen_features(IMAGES[rows], network)
    assert Counted.seen == 50 and network.training
    expected = network.eval()(torch.from_numpy(IMAGES[rows]).permute(0, 3, 1, 2) / 255).detach()
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_renamed_file_is_not_embedded_again(network, tmp_path):
    (tmp_path / "old").mkdir()
    for number, pixels in enumerate(IMAGES[:4]):
        Image.fromarray(pixels).save(tmp_path / "old" / f"{number}.png")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    old, new = (
        frozen_features(ImageFiles(sorted(tmp_path.glob(f"{n}/*")), (6, 6, 3)), network) for n in ("old", "new")
    )
    assert Counted.seen == 4 and np.array_equal(old, new)
    np.testing.assert_allclose(old, frozen_features(IMAGES[:4], network), atol=1e-5)


def test_an_interrupted_run_keeps_what_it_finished(network, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Counted, "limit", 32)
        frozen_features(IMAGES, network, "cpu")
    assert len(frozen_features(IMAGES, network, "cpu")) == Counted.seen == 50


def test_changed_weights_or_code_are_never_served_old_features(network, monkeypatch):
    first = frozen_features(IMAGES, network)
    monkeypatch.setattr(Counted, "gain", 2)
    np.testing.assert_allclose(frozen_features(IMAGES, network), 2 * first)
    network.layers[1].bias.data += 1
    np.testing.assert_allclose(frozen_features(IMAGES, network), 2 * first + 2, atol=1e-5)


def test_a_truncated_cache_is_computed_again(network, tmp_path):
    first = frozen_features(IMAGES, network)
    (cache,) = (tmp_path / "data" / "cache").glob("features-*")
    cache.write_bytes(cache.read_bytes()[:40_000])
    np.testing.assert_allclose(frozen_features(IMAGES, network), first, atol=1e-6)
    assert Counted.seen == 100


def test_a_full_cache_needs_no_network(network, monkeypatch):
    monkeypatch.setattr(features, "_named_network", lambda *_: network.eval())
    first = frozen_features(IMAGES, "some_model.some_weights")
    monkeypatch.delattr(features, "_named_network")
    assert np.array_equal(frozen_features(IMAGES, "some_model.some_weights"), first)


def test_a_named_network_without_weights_is_the_same_every_time(network):
    first = frozen_features(IMAGES, "small")
    features._named_network.cache_clear()
    torch.rand(1)
    assert np.array_equal(frozen_features(IMAGES, "small"), first)
