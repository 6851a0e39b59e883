import numpy as np
import pytest
import torch
from huggingface_hub import constants as hub
from torch import nn

from combemb_lib import CombEmb
from combemb_lib.backbones import DINOV2, DINOV2_INT8, build_backbone, choose_backbone


@pytest.mark.parametrize(
    ("name", "shape", "width"),
    [
        ("small", (8, 8, 1), 256),
        ("small", (1, 5, 3), 256),
        ("vgg", (32, 32, 3), 768),
        ("alexnet@64", (32, 32, 3), 4096),
        ("resnet18@32", (8, 8, 1), 512),
        ("cifar-resnet18", (32, 32, 3), 512),
        ("timm/test_vit@32", (20, 30, 3), 64),
    ],
)
def test_backbones_give_their_width(name, shape, width):
    backbone = build_backbone(name, shape, pretrained=False)
    assert backbone(torch.rand(2, shape[2], *shape[:2])).shape == (2, width) == (2, backbone.width)


def test_the_modified_vgg_has_the_published_size():
    assert sum(p.numel() for p in build_backbone("vgg", (32, 32, 3), pretrained=False).parameters()) == 7_640_640


@pytest.mark.parametrize(
    ("shape", "trained", "control"),
    [
        ((5,), ("adapter", False), (None, False)),
        ((28, 28, 1), ("small", False), ("pixels", True)),
        ((8, 8, 3), ("small", False), ("pixels", True)),
        ((32, 32, 3), (DINOV2_INT8, True), (DINOV2_INT8, True)),
        ((96, 96, 1), (DINOV2_INT8, True), (DINOV2_INT8, True)),
    ],
)
def test_what_auto_becomes(shape, trained, control):
    chosen = [choose_backbone("auto", shape, None, True, trains, "cpu") for trains in (True, False)]
    assert chosen == [trained, control]


def test_auto_keeps_float32_on_a_gpu_and_for_fine_tuning(monkeypatch):
    monkeypatch.setattr("combemb_lib.backbones.resolve_device", torch.device)
    assert choose_backbone("auto", (96, 96, 3), None, True, True, "cuda") == (DINOV2, True)
    assert choose_backbone("auto", (96, 96, 3), False, True, True, "cpu") == (DINOV2, False)
    assert choose_backbone(DINOV2_INT8, (96, 96, 3), None, True, True, "cuda") == (DINOV2_INT8, True)
    with pytest.raises(ValueError, match="cannot be trained"):
        choose_backbone(DINOV2_INT8, (96, 96, 3), False, True, True, "cpu")


def test_a_module_is_copied():
    module = nn.Linear(5, 3)
    backbone = build_backbone(module, (5,))
    assert backbone.width == 3 and not set(backbone.parameters()) & set(module.parameters())


@pytest.mark.parametrize(("name", "shape", "cause"), [("vgg", (5,), "cannot read"), ("resnot", (8, 8, 3), "neither")])
def test_an_unusable_backbone_is_named(name, shape, cause):
    with pytest.raises(ValueError, match=cause):
        build_backbone(name, shape)


def test_a_users_network_may_flatten_with_view():
    class Flattens(torch.nn.Conv2d):
        def forward(self, images):
            return super().forward(images).view(len(images), -1)

    images = np.random.default_rng(0).integers(256, size=(20, 6, 6, 3), dtype=np.uint8)
    for frozen in False, True:
        model = CombEmb(backbone=Flattens(3, 2, 3), frozen=frozen, augment="none", steps=2)
        assert len(model.fit(images, np.arange(20) % 2).encode(images)) == 20


@pytest.mark.parametrize("frozen", [None, True])
def test_pretrained_false_fetches_no_weights(monkeypatch, frozen):
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: pytest.fail("fetched"))
    images = np.random.default_rng(0).integers(256, size=(8, 32, 32, 3), dtype=np.uint8)
    model = CombEmb(backbone="test_convnext.r160_in1k@32", pretrained=False, frozen=frozen, steps=1)
    assert model.fit(images, np.arange(8) % 2).frozen_ == bool(frozen)


def test_a_model_of_fixed_input_size_takes_another():
    backbone = build_backbone("swin_tiny_patch4_window7_224@96", (32, 32, 3), pretrained=False)
    assert backbone(torch.rand(1, 3, 32, 32)).shape == (1, 768)


def test_a_mirrors_endless_timeout_is_one_that_a_socket_can_wait_for(monkeypatch):
    monkeypatch.setattr(hub, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    build_backbone("resnet18", (32, 32, 3), pretrained=False)
    assert 60 < hub.HF_HUB_ETAG_TIMEOUT < 2**31 / 1000
