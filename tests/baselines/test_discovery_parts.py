import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.baselines.discovery import parts
from combemb_lib.baselines.discovery.dtc import sharpened, soft_assignment
from combemb_lib.baselines.discovery.dualrank import PartDictionary
from combemb_lib.baselines.discovery.ncl import hard_negatives
from combemb_lib.baselines.discovery.orca import partners
from combemb_lib.combemb.losses import unit
from tests.reference import discovery as reference

seeds = st.integers(0, 999)


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@given(seeds, st.integers(1, 6), st.integers(1, 4), st.booleans())
def test_rank_targets_and_pair_loss(seed, size, top_k, soft):
    features = normal(seed, 2, size, 5)
    shared, targets = reference.shared_top_coordinates(features[0], top_k), parts.rank_targets(features[0], top_k, soft)
    torch.testing.assert_close(targets, shared / top_k if soft else (shared == top_k).float())
    views = features.softmax(2)
    assert parts.pair_loss(*views, targets).item() == pytest.approx(reference.pair_loss(*views, targets), rel=1e-4)


@given(seeds, st.lists(st.integers(0, 2), min_size=2, max_size=6), st.sampled_from([0.07, 1.0]))
def test_contrastive_losses(seed, groups, temperature):
    views = unit(normal(seed, 2, len(groups), 4))
    supervised = parts.contrastive_loss(*views, torch.tensor(groups), temperature).item()
    assert supervised == pytest.approx(reference.contrastive_loss(*views, groups, temperature), abs=1e-4)
    expected = reference.contrastive_loss(*views, range(len(groups)), temperature)
    assert parts.info_nce(*views, temperature).item() == pytest.approx(expected, abs=1e-4)


def test_no_rows_give_no_loss():
    empty = torch.zeros(0, 3)
    assert parts.pair_loss(empty, empty, torch.zeros(0, 0)) == 0
    assert parts.info_nce(empty, empty, 1.0) == 0


def test_ramp_and_imbalance():
    values = [parts.ramp(torch.tensor(done), share).item() for done, share in ((0.0, 0.5), (0.25, 0.5), (0.9, 0.5))]
    assert values == pytest.approx([math.exp(-5), math.exp(-1.25), 1], rel=1e-4)
    assert parts.ramp(torch.tensor(0.0), 0) == 1
    assert parts.imbalance(torch.eye(4)).item() == pytest.approx(0, abs=1e-6)
    assert parts.imbalance(torch.eye(4)[[0, 0]]).item() == pytest.approx(math.log(4), abs=1e-5)


@given(st.lists(st.integers(0, 7), min_size=1, max_size=6))
def test_a_queue_returns_the_last_rows_before_this_call(sizes):
    queue, pushed = parts.Queue(torch.full((5,), -1)), [-1] * 5
    for size in sizes:
        rows = torch.arange(size) + len(pushed)
        assert sorted(queue(rows).tolist()) == pushed[-5:]
        pushed += rows.tolist()


def test_dtc_assignments_and_targets():
    q = soft_assignment(torch.tensor([[0.0], [1.0], [0.0]]), torch.tensor([[0.0], [2.0]]))
    torch.testing.assert_close(q, torch.tensor([[5 / 6, 1 / 6], [0.5, 0.5], [5 / 6, 1 / 6]]))
    torch.testing.assert_close(sharpened(q)[1], torch.tensor([5 / 18, 13 / 18]))  # the smaller cluster gains the tie


def test_orca_partners_are_other_rows_even_among_duplicates():
    features = torch.tensor([[1.0, 0], [0, 1], [1, 1], [-1, 0], [-1, 0], [0.1, 1]])
    assert partners(features, torch.tensor([0, 1, 0])).tolist() == [2, 1, 0, 4, 3, 1]


def test_hard_negatives_are_the_nearest_blends():
    anchor, unlabelled, labelled = unit(normal(0, 1, 4)), unit(normal(1, 6, 4)), unit(normal(2, 6, 4))
    farthest = unlabelled[(unlabelled @ anchor[0]).argmin()]
    blends = unit(torch.stack([farthest / 3 + 2 * labelled[3] / 3, 2 * farthest / 3 + labelled[3] / 3]))
    found = hard_negatives(anchor, unlabelled, labelled, (torch.arange(6) == 3)[None], 1)
    assert found.item() == pytest.approx((blends @ anchor[0]).max().item(), abs=1e-5)


def test_part_histograms_ignore_the_border_of_a_large_map():
    dictionary, maps = PartDictionary(7, 3), normal(0, 2, 3, 5, 5) / 4
    cells = maps[:, :, 1:-1, 1:-1].flatten(2).transpose(1, 2)
    distances = (cells[:, :, None] - dictionary.parts.entries).square().sum(3)
    scale = 0.99 * 0.5 + 0.01 * distances.amin(2).mean()
    torch.testing.assert_close(
        dictionary(maps).softmax(1), (-15 * distances / scale).softmax(2).mean(1), atol=1e-4, rtol=0
    )
    assert (cells[0] == dictionary.parts.entries[0]).all(1).any()
