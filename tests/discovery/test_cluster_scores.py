import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.discovery import (
    cluster_accuracy,
    collection_scores,
    correct_by_name,
    discovery_scores,
    match_clusters,
    orca_accuracy,
    reliability,
    separately_matched_accuracy,
)
from tests.reference.discovery import matched_total

clusterings = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=25).map(
    lambda pairs: np.array(pairs).T
)


def test_the_protocols_differ_on_one_cluster_for_everything():
    truth, groups = [0, 0, 0, 1, 1], [0] * 5
    assert cluster_accuracy(truth, groups, [0]) == (0.6, 1, 0)
    assert separately_matched_accuracy(truth, groups, [0]) == (1, 1, 1)
    assert orca_accuracy(truth, groups, [0]) == (0.6, 1, 1)


def test_orca_matches_seen_classes_only_for_anonymous_clusters():
    truth, seen = [3, 3, 8, 8, 5], [8, 3]
    assert orca_accuracy(truth, [0, 0, 1, 1, 2], seen).seen == 1
    assert orca_accuracy(truth, [1, 1, 0, 0, 2], seen).seen == 0
    assert orca_accuracy(truth, [1, 1, 0, 0, 2], seen, anonymous=True).seen == 1


@given(clusterings)
def test_joint_accuracy_is_the_best_of_all_matchings(clustering):
    truth, groups = clustering
    joint = cluster_accuracy(truth, groups, [0, 1])
    assert joint.all * len(truth) == pytest.approx(matched_total(truth.tolist(), groups.tolist()))
    assert np.nansum([joint.seen * (truth < 2).sum(), joint.novel * (truth >= 2).sum()]) == pytest.approx(
        joint.all * len(truth)
    )
    assert separately_matched_accuracy(truth, groups, [0, 1]).all >= joint.all


@given(clusterings, st.permutations([-7, 0, 3, 11, 10**9]))
def test_the_names_of_clusters_change_no_score(clustering, names):
    truth, groups = clustering
    renamed = discovery_scores(truth, np.array(names)[groups], {0, 1}, anonymous=True)
    assert renamed == pytest.approx(discovery_scores(truth, groups, {0, 1}, anonymous=True), nan_ok=True)


def test_classes_may_be_text_and_surplus_clusters_are_errors():
    truth, groups = ["cat", "cat", "cat", "dog"], [5, 5, 6, 7]
    assert match_clusters(truth, groups) == {5: "cat", 7: "dog"}
    assert cluster_accuracy(truth, groups, ["cat"]) == (0.75, 2 / 3, 1)


@pytest.mark.parametrize(
    ("truth", "groups", "cause"), [([0, 1], [0], "shapes"), ([], [], "shapes"), ([0, -1], [0, 1], "unlabelled")]
)
def test_bad_input_is_named(truth, groups, cause):
    with pytest.raises(ValueError, match=cause):
        cluster_accuracy(truth, groups, [0])


def test_a_seen_cluster_keeps_its_name():
    truth, groups, confidence = [4, 4, 7, 7, 9, 9], [0, 1, 0, 0, 1, 2], [0.95, 0.5, 0.95, 0.5, 0.5, 0.5]
    assert correct_by_name(truth, groups, [4]).tolist() == [True, False, False, False, True, False]
    expected = {"accuracy": 1 / 3, "balanced": 1 / 3, "misnamed": 0.5, "sure": 2 / 3, "right_when_sure": 0.5}
    assert collection_scores(truth, groups, confidence, [4]) == pytest.approx(expected | {"count_ratio": 1})


def test_reliability_counts_each_band():
    assert reliability([0.1, 0.3, 1.0], [True, False, True], bins=2).tolist() == [[2, 1], [0.4, 1], [1, 1]]
