import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.experiments import Config
from combemb_lib.studies import absent_split, absent_table, measure


@given(st.integers(0, 1000), st.integers(4, 12))
def test_absent_classes_reach_the_database_and_the_queries_but_never_training(seed, n_classes):
    labels = np.r_[np.arange(n_classes).repeat(40), -1, -1]
    split = absent_split(labels, seed)
    assert not np.isin(labels[np.r_[split.labelled, split.unlabelled]], [*split.absent, -1]).any()
    assert set(split.absent) < set(labels[split.database]) & set(labels[split.query])
    assert not set(labels[split.labelled]) & set(labels[split.query])
    assert not np.isin(split.query, split.database).any()


def test_the_study_publishes_three_scores_and_refuses_a_method_without_codes(tmp_path):
    measure("absent", Config(dataset="groceries"), labels=["PCA, random rotation"], folder=tmp_path)
    scores = absent_table(tmp_path).loc["PCA, random rotation", "groceries, 48 bits"].split(" / ")
    assert len(scores) == 3 and min(map(float, scores)) > 0.5
    with pytest.raises(ValueError, match="makes no codes"):
        measure("absent", Config(dataset="groceries"), labels=["features"], folder=tmp_path)
