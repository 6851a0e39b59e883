import pytest
import torch
import torch.nn.functional as F

from combemb_lib.training.augment import AUGMENTATIONS, crop, drop, wobble


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_a_crop_is_a_window_of_the_padded_image_or_its_mirror():
    image = torch.rand(1, 3, 32, 32)
    image[..., ::31, ::31] = 0  # the corners give the padding its colour
    windows = (
        F.pad(image, (4, 4, 4, 4)).unfold(2, 32, 1).unfold(3, 32, 1).permute(0, 2, 3, 1, 4, 5).reshape(81, 3, 32, 32)
    )
    candidates = torch.cat([windows, windows.flip(3)]).flatten(1)
    gaps, which = torch.cdist(crop(image.expand(200, -1, -1, -1)).flatten(1), candidates, p=float("inf")).min(1)
    assert gaps.max() < 1e-4
    assert len(which.unique()) > 90 and 70 < (which >= 81).sum() < 130


def test_wobble_never_mirrors():
    left_bar = torch.zeros(200, 1, 8, 8)
    left_bar[..., 1:3] = 1
    views = wobble(left_bar)
    assert (views[..., :4].sum((1, 2, 3)) > views[..., 4:].sum((1, 2, 3))).all()


@pytest.mark.parametrize("name", ["crop", "shift", "wobble", "turn", "zoom"])
def test_a_white_ground_stays_white(name):
    specimen = torch.ones(50, 3, 32, 32)
    specimen[..., 14:18, 14:18] = 0
    assert AUGMENTATIONS[name](specimen)[..., ::31, ::31].min() > 0.99


def test_turn_reaches_every_direction():
    dot = torch.zeros(200, 1, 16, 16)
    dot[..., 7:9, 12:14] = 1
    quarters = F.avg_pool2d(AUGMENTATIONS["turn"](dot), 8).flatten(1).argmax(1)
    assert quarters.bincount().min() > 30


def test_drop_zeroes_a_fifth_and_keeps_the_mean():
    view = drop(torch.ones(500, 200))
    assert (view == 0).float().mean() == pytest.approx(0.2, abs=0.02)
    assert view.mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", sorted(set(AUGMENTATIONS) - {"none", "drop"}))
def test_views_stay_images_and_differ(name, channels):
    images = torch.rand(1, channels, 16, 24).expand(20, -1, -1, -1)
    views = AUGMENTATIONS[name](images)
    assert views.shape == images.shape and views.min() >= -1e-6 and views.max() <= 1 + 1e-6
    assert len(views.flatten(1).unique(dim=0)) > 10
