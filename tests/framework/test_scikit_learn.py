import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from combemb_lib import CombEmb, CombEmbPlus, load_model
from combemb_lib.methods import PQ

X, Y = make_blobs(90, 6, centers=3, random_state=0)
TABLE = pd.DataFrame(X, columns=list("abcdef"))


def test_a_pipeline_is_searched_and_predicts():
    search = GridSearchCV(make_pipeline(StandardScaler(), CombEmb(steps=30)), {"combemb__bits": [4, 8]}, cv=2)
    assert search.fit(X, Y).best_score_ > 0.9 > search.score(X, Y[::-1])
    assert make_pipeline(CombEmbPlus(steps=30), LogisticRegression()).fit(X, Y).score(X, Y) > 0.9


def test_column_names_are_kept_and_checked(tmp_path):
    model = PQ(device=torch.device("cpu")).set_output(transform="pandas")
    assert list(model.fit_transform(TABLE, Y)) == [f"pq{column}" for column in range(6)]
    model.save(tmp_path / "model")
    for each in model, load_model(tmp_path / "model"):
        assert each.n_features_in_ == 6 and list(each.feature_names_in_) == list(TABLE)
        with pytest.raises(ValueError, match="same order"):
            each.encode(TABLE[list("bacdef")])
    assert not hasattr(model.fit(X), "feature_names_in_")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [CombEmb(steps=1, bits=4, meta_classes="random"), PQ(iterations=1)])
def test_scikit_learns_own_checks(model):
    rounding = "float32 sums depend on a row's place in the batch, by more than the check's 1e-7"
    excepted = dict.fromkeys(["check_methods_sample_order_invariance", "check_methods_subset_invariance"], rounding)
    results = check_estimator(model, expected_failed_checks=excepted, on_fail=None)
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []
    assert sum(each["status"] == "passed" for each in results) > 40


def test_every_keyword_of_the_two_main_methods_is_explained():
    for method in CombEmb, CombEmbPlus:
        assert [name for name in method().get_params() if f"\n{name}\n    " not in method.__doc__] == []


def test_a_fit_uses_the_rows_that_it_is_given():
    class FirstHalf(CombEmb):
        def _fit(self, inputs, labels):
            self.sizes = set()
            super()._fit(inputs[:45], labels[:45])

        def _terms(self, batch, first, second):
            self.sizes.add(len(batch.rows))
            return super()._terms(batch, first, second)

    assert FirstHalf(steps=2).fit(X, Y).sizes == {45}


def test_a_collapse_to_one_code_is_reported():
    with pytest.warns(UserWarning, match="collapsed.*learning_rate"):
        CombEmb(steps=2).fit(np.ones_like(X), Y)
