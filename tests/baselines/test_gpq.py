import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs

from combemb_lib.discovery import cluster_accuracy
from combemb_lib.methods import GPQ, KMeansLabels
from combemb_lib.retrieval import mean_average_precision
from combemb_lib.training import Batch
from tests.reference.gpq import gpq_terms

X, TRUTH = make_blobs(240, n_features=24, centers=6, cluster_std=4, random_state=0)
Y = np.where((TRUTH < 3) & (np.arange(240) % 2 == 0), TRUTH, -1)


def score(model, queries):
    return mean_average_precision(model.build_index(X).scores(X[queries]), TRUTH[queries], TRUTH)


@pytest.mark.parametrize("multi_label", [False, True])
def test_terms_and_the_reversed_gradient_match_the_reference(multi_label):
    model = GPQ(bits=12, steps=1, device="cpu").fit(X, Y)
    quantiser, view = model.network_["quantiser"], torch.tensor(X[:9] / 10, dtype=torch.float32)
    classes = torch.tensor([0, 1, 1, 2, 0])
    flags = torch.eye(3)[classes]
    flags[0, 2] = multi_label
    terms = model._losses(Batch([view], flags if multi_label else classes, torch.arange(9), torch.zeros(())))
    pieces = model._subvectors(view)
    tables = quantiser.raw_prototypes.view(3, 3, 12), quantiser.raw_codewords.view(16, 3, 12)
    quantisation, classification, entropy = gpq_terms(pieces[:5], pieces[5:], flags, *tables)
    expected = {"quantisation": quantisation, "classification": 0.1 * classification, "entropy": 0.1 * entropy}
    torch.testing.assert_close(terms, expected)

    parameters = quantiser.raw_prototypes, quantiser.linear.weight
    found, plain = (torch.autograd.grad(each["entropy"], parameters) for each in (terms, expected))
    torch.testing.assert_close(found, (plain[0], -plain[1]))


def test_gpq_learns_the_seen_classes():
    untrained, trained = GPQ(steps=1, learning_rate=0.0).fit(X, Y), GPQ(steps=40).fit(X, Y)
    assert score(trained, TRUTH < 3) > score(untrained, TRUTH < 3) + 0.05


def test_pseudo_labels_rescue_the_novel_classes_that_gpq_merges():
    model = KMeansLabels(n_classes=6, steps=40).fit(X, Y)
    assert cluster_accuracy(TRUTH, model.pseudo_labels_, [0, 1, 2]).all > 0.95
    assert score(model, TRUTH >= 3) > max(0.9, score(GPQ(steps=40).fit(X, Y), TRUTH >= 3))


def test_impossible_settings_are_refused():
    with pytest.raises(ValueError, match="multiple of 4"):
        GPQ(bits=10).fit(X, Y)
    with pytest.raises(ValueError, match="n_classes .* at least 3"):
        KMeansLabels(n_classes=2).fit(X, Y)
