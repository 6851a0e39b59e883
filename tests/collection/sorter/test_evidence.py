import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from combemb_lib.collection.sorter.calibration import Prior, fit_weights, softmax
from combemb_lib.collection.sorter.decisions import Decisions
from combemb_lib.collection.sorter.evidence import Classifiers
from combemb_lib.collection.sorter.space import Neighbourhoods, Space
from tests.collection.sorter.helpers import blobs, first_of


@settings(max_examples=15)
@given(seed=st.integers(0, 99), labels=st.integers(3, 12), row=st.integers(0, 2))
def test_a_confirmed_row_is_judged_as_if_it_were_not(seed, labels, row):
    features, truth = blobs([15] * 4, seed, spread=1.5)
    space = Space.fit(features := features.astype(np.float32))
    collection = Neighbourhoods.among(*[space.metric(features)] * 2, space.neighbours, space.similarity)

    def judge(y):
        return Classifiers(collection, Decisions.checked(60, y, (), (), ())).judge_rows(np.array([row]))

    y = first_of(truth, range(4), labels)
    left_out, refitted = judge(y), judge(np.where(np.arange(60) == row, -1, y))
    for part in "regression", "context_closeness", "votes":
        assert np.allclose(getattr(left_out, part), getattr(refitted, part), atol=1e-4)
    assert np.allclose(left_out.closeness, refitted.closeness, atol=0.04)


def test_weights_are_recovered_from_ticks_and_unticks_about_the_likeliest_option():
    rng, weights = np.random.default_rng(0), np.array([2.0, -1.0])
    scores = rng.normal(size=(4000, 5, 2))
    truth = np.eye(5)[(softmax(scores @ weights).cumsum(1) < rng.random((4000, 1))).sum(1)]
    asked = np.eye(5)[scores[..., 0].argmax(1)]
    is_ticked, prior = (truth == asked).all(1), Prior((1, 0), (5, 5))
    fits = np.where(is_ticked[:, None], asked, 1 - asked)
    assert np.allclose(fit_weights(scores, fits, prior), weights, atol=0.15)
    assert fit_weights(scores[is_ticked], fits[is_ticked], prior)[0] > 5
    assert np.allclose(fit_weights(scores[:0], fits[:0], prior), prior.mean)
