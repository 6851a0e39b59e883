"""What only a CUDA GPU can show. Without one, these are skipped."""

import numpy as np
import pytest
import torch

from combemb_lib import CombEmb, load_model
from combemb_lib.methods import METHODS
from tests.training.test_replay import FEATURES, IMAGES, LABELS, SETTINGS, TRAINED

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("ignore:DualRank's local branch", "error:Training goes on with the plain"),
]


@pytest.mark.parametrize("steps", [300, 5000], ids=["graph", "compiled graph"])
def test_the_graph_learns_as_the_plain_step_does(steps):
    models = [CombEmb(steps=steps, accelerate=flag).fit(IMAGES, LABELS) for flag in (False, True)]
    plain, fast = (model.history_[-1]["loss"] for model in models)
    assert fast == pytest.approx(plain, abs=0.5)


@pytest.mark.parametrize("inputs", [IMAGES, FEATURES], ids=["images", "features"])
@pytest.mark.parametrize("name", TRAINED)
def test_every_method_trains_as_a_graph_and_answers_alike_on_a_cpu(name, inputs, tmp_path):
    settings = SETTINGS.get(name, {}) if inputs.ndim == 4 else {}
    model = METHODS[name](steps=240, batch_size=16, device="cuda", **settings).fit(inputs, LABELS)
    assert_answers_alike(model, "cpu", inputs, tmp_path)


@pytest.mark.parametrize("inputs", [IMAGES, FEATURES], ids=["images", "features"])
@pytest.mark.parametrize("name", ["combemb", "combemb+", "gpq"])
def test_a_model_made_on_a_cpu_answers_alike_on_the_gpu(name, inputs, tmp_path):
    model = METHODS[name](steps=40, batch_size=16, device="cpu").fit(inputs, LABELS)
    assert_answers_alike(model, "cuda", inputs, tmp_path)


def test_so_does_one_on_the_8_bit_backbone(tmp_path):
    backbone = "vit_small_patch14_dinov2.lvd142m+int8@28"
    model = CombEmb(steps=40, backbone=backbone, pretrained=False, device="cpu").fit(IMAGES, LABELS)
    assert_answers_alike(model, "cuda", IMAGES[:, ::-1], tmp_path)


def assert_answers_alike(model, device, inputs, folder):
    model.save(folder / "model.safetensors")
    moved = load_model(folder / "model.safetensors").set_params(device=device)
    there, here = moved.transform(inputs), model.transform(inputs)
    assert np.linalg.norm(there - here) <= 0.05 * np.linalg.norm(here)  # cuDNN rounds convolutions to TF32
