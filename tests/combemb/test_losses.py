import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib import losses
from tests.reference import losses as reference

seeds = st.integers(0, 10_000)


def forward(seed, n_rows=6, n_sets=3, n_levels=4):
    generator = torch.Generator().manual_seed(seed)
    pieces = losses.unit(torch.randn(n_rows, n_sets, 2, generator=generator, dtype=torch.float64))
    prototypes = losses.unit(torch.randn(n_sets, n_levels, 2, generator=generator, dtype=torch.float64))
    scores = losses.prototype_scores(pieces, prototypes)
    return pieces, prototypes, scores, losses.combinatorial_embedding(scores, prototypes, 20)


@given(seeds, st.integers(1, 5), st.sampled_from([2, 4, 8]))
def test_embedding_matches_the_reference(seed, n_sets, n_levels):
    pieces, prototypes, _, embedding = forward(seed, 4, n_sets, n_levels)
    np.testing.assert_allclose(embedding, [reference.embedding(row, prototypes.numpy(), 20) for row in pieces.numpy()])


@given(seeds, st.booleans())
def test_meta_loss_matches_the_reference(seed, multi_label):
    pieces, prototypes, scores, _ = forward(seed)
    rng = np.random.default_rng(seed)
    sets, labels = rng.integers(4, size=(3, 5)), rng.integers(5, size=6)
    flags = (np.eye(5)[labels] + multi_label * (rng.random((6, 5)) < 0.3)).clip(max=1).astype(np.float32)
    targets = losses.meta_targets(torch.tensor(flags if multi_label else labels), torch.tensor(sets), 4)
    expected = reference.meta_loss(pieces.numpy(), prototypes.numpy(), sets, map(np.flatnonzero, flags), 0.2)
    assert losses.meta_loss(scores, targets, 0.2).item() == pytest.approx(expected, rel=1e-5)


@given(seeds, st.integers(0, 6), st.sampled_from([0.0, 0.4, 0.85, 1.0]), st.booleans(), st.booleans())
def test_similarity_loss_and_its_variants_match_the_reference(seed, n_labelled, threshold, pairs_from_z, anchor_is_z):
    pieces, _, _, embedding = forward(seed)
    compared, anchors = (pieces.flatten(1) if from_z else embedding for from_z in (pairs_from_z, anchor_is_z))
    positives = losses.pseudo_positives(compared, n_labelled, threshold)
    arrays = anchors.numpy(), compared.numpy(), embedding.numpy()
    expected = reference.similarity_loss(*arrays, n_labelled, threshold, 5)
    assert losses.similarity_loss(anchors[n_labelled:], embedding, positives, 5).item() == pytest.approx(expected)


@given(seeds, st.floats(0.1, 1.5), st.booleans())
def test_the_adaptive_threshold_lets_the_expected_number_of_pairs_pass(seed, spread, multi_label):
    rng, truth, n = np.random.default_rng(seed), np.arange(60) % 5, 30
    vectors = losses.unit(torch.tensor(rng.normal(size=(5, 8))[truth] + spread * rng.normal(size=(60, 8))))
    labels = torch.eye(5)[truth[:n]] if multi_label else torch.tensor(truth[:n])
    gamma = losses.adaptive_threshold(vectors, labels).item()

    cosines = (vectors @ vectors.T).numpy()
    pairs = sorted(((cosines[i, j], truth[i] == truth[j]) for i in range(n) for j in range(n) if i != j), reverse=True)
    precision = np.mean([same for _, same in pairs[:150]])  # 150 of the labelled pairs share a class
    wanted = n * (0.8 * 60 * 150 / len(pairs) - 1) * max(precision**3, 0.5)
    passed = [(cosines[n:] >= each).sum() - n for each in (gamma, gamma - 0.002)]
    assert passed[0] <= wanted + 1 and passed[1] >= 0.85 * wanted


def test_consistency_loss_matches_the_reference_and_spares_the_other_view():
    first, second = (forward(seed)[3].requires_grad_() for seed in (0, 1))
    loss = losses.consistency_loss(first, second)
    loss.backward()
    assert loss.item() == pytest.approx(reference.consistency_loss(first.detach().numpy(), second.detach().numpy()))
    assert first.grad.abs().sum() > 0 and second.grad is None


@given(seeds, st.integers(1, 40))
def test_distinct_codes_counts_them(seed, n_sets):
    scores = forward(seed, 60, n_sets)[2].repeat(2, 1, 1)
    assert losses.distinct_codes(scores) == len(scores.argmax(2).unique(dim=0))
