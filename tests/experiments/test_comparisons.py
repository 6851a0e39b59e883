import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from combemb_lib.experiments import compare
from combemb_lib.experiments.results import as_frame


def runs(label, scores, method="other", bits=24):
    """scores: (splits, seeds)."""
    fixed = {"label": label, "method": method, "dataset": "toy", "bits": bits}
    return as_frame([fixed | {"split": a, "seed": b, "map": scores[a][b]} for a, b in np.ndindex(np.shape(scores))])


@pytest.mark.parametrize("shape", [(2, 1), (5, 1), (1, 4), (3, 3)])
@settings(max_examples=3)
@given(seed=st.integers(0, 999))
def test_the_interval_is_a_paired_t_test_over_splits_in_any_row_order(seed, shape):
    ours, theirs = np.random.default_rng(seed).random((2, *shape))
    both = pd.concat([runs("CombEmb", theirs, "combemb"), runs("Mine", ours)]).sample(frac=1, random_state=seed)
    (cell,) = compare(both, baseline="combemb").frame.to_dict("records")
    axis = int(shape[0] > 1)  # seeds on one split are one piece of evidence
    expected = stats.ttest_rel(ours.mean(axis), theirs.mean(axis)).confidence_interval()
    assert (cell["low"], cell["high"], cell["mean"]) == pytest.approx((*expected, (ours - theirs).mean()))
    assert (cell["count"], cell["won"]) == (ours.size, (ours > theirs).sum())


def test_only_shared_runs_count_and_only_once():
    mine = runs("Mine", [[0.5], [0.9], [0.1]])
    comparison = compare(pd.concat([runs("Base", [[0.4]]), mine, mine]), "Base")
    assert comparison.wide().iloc[0, 0] == "+0.100 (1)" and "has no interval" in comparison.verdicts()[0]


def test_a_baseline_without_codes_meets_every_length():
    plain, coded = np.array([[0.5], [0.6], [0.7]]), np.array([[0.1], [0.11], [0.12]])
    rows = [runs("Uncompressed", plain, "features", None), runs("A", plain + coded), runs("A", plain - coded, bits=12)]
    comparison = compare(pd.concat(rows), "features")
    assert comparison.wide().iloc[0].tolist() == ["−0.110 [−0.135, −0.085] (3)", "+0.110 [+0.085, +0.135] (3)"]
    latex = comparison.to_latex(bold_best=True)
    assert r"\textbf{+0.110}" in latex and latex.count("textbf") == 1
    assert comparison.verdicts() == [
        "A beats Uncompressed in 1 of 2 columns and trails in 1 (-0.110 to +0.110; ahead in 3 of 6 pairs)."
    ]


@pytest.mark.parametrize(("baseline", "message"), [("Bass", "no row 'Bass'.*Base, Mine"), ("Base", "No other row")])
def test_mistakes_are_named(baseline, message):
    with pytest.raises(ValueError, match=message):
        compare(pd.concat([runs("Base", [[0.4]]), runs("Mine", [[0.4]], bits=12)]), baseline)
