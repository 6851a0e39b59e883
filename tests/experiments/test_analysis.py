import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from combemb_lib.experiments.analysis import codeword_similarity, nearest_classes, pair_quality


def test_similarity_counts_equal_digits():
    codewords = np.array([[0, 1, 2], [0, 1, 3], [3, 2, 3]])
    assert codeword_similarity(codewords).tolist() == [[3, 2, 0], [2, 3, 1], [0, 1, 3]]


def test_nearest_classes_skip_the_class_itself_and_report_ties():
    similarity = np.array([[9, 4, 1, 7, 4]] * 5)
    nearest, tied = nearest_classes(similarity, 0)
    assert (nearest.tolist(), tied.tolist()) == ([3, 1], [4])


@given(arrays(int, (6, 6), elements=st.integers(0, 4)), arrays(int, 6, elements=st.integers(0, 2)), st.integers(0, 5))
def test_pair_quality_agrees_with_counting_pairs(similarity, labels, threshold):
    pairs = set(itertools.permutations(range(6), 2))
    chosen = {pair for pair in pairs if similarity[pair] >= threshold}
    same = {(i, j) for i, j in pairs if labels[i] == labels[j]}
    (precision,), (recall,) = pair_quality(similarity, labels, np.array([threshold]))
    assert precision == pytest.approx(len(chosen & same) / len(chosen) if chosen else np.nan, nan_ok=True)
    assert recall == pytest.approx(len(chosen & same) / len(same))
