import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from combemb_lib.datasets import Dataset
from combemb_lib.experiments import Config
from combemb_lib.experiments.codewords import class_codewords, codeword_similarity, nearest_classes
from combemb_lib.lessons.analysis import load_single_label, pair_quality
from combemb_lib.studies.classifier import ordinary_classifier, prediction_snapshot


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


def test_a_codeword_is_voted_digit_by_digit():
    digits, labels = np.array([[0, 1], [0, 2], [3, 2], [1, 1], [3, 3]]), np.array([0, 0, 0, 2, -1])
    assert class_codewords(digits, labels, np.array([0, 2])).tolist() == [[0, 2], [1, 1]]
    assert class_codewords(digits, labels[:, None] == range(3), np.array([2])).tolist() == [[1, 1]]


def test_an_ordinary_classifier_knows_seen_classes_and_never_reads_hidden_labels():
    data, split = load_single_label(Config())
    probabilities = ordinary_classifier(data, split)
    counts = prediction_snapshot(data, split, probabilities)["counts"]
    assert counts.sum() == len(split.unlabelled) and counts[split.seen].trace() > 0.95 * counts[split.seen].sum()
    erased = np.where(np.isin(np.arange(len(data)), split.labelled), data.labels, -1)
    assert np.array_equal(ordinary_classifier(replace(data, labels=erased), split), probabilities)


def test_lessons_refuse_multi_label_data():
    flags = np.eye(8, dtype=np.int64)[np.arange(40) % 8]
    data = Dataset(np.zeros((40, 3), np.float32), flags, list("abcdefgh"), "tags")
    with pytest.raises(ValueError, match="one label per image"):
        load_single_label(Config(dataset=data))
