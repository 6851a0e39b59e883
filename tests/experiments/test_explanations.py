import numpy as np
import pytest

from combemb_lib.datasets import Split
from combemb_lib.experiments import Config, explain_codes, run
from combemb_lib.experiments.codewords import voting_rows
from tests.experiments.toy import blobs


class Verbatim:
    """A fitted method whose inputs are their own codes."""

    classes_ = np.array(["<b>cat</b>", "ship"])

    def encode(self, X):
        return np.array(X)


def test_which_classes_a_subcode_groups_and_which_share_a_codeword():
    codes = [[0, 1], [0, 1], [0, 1], [0, 1], [2, 1], [2, 1], [3, 3]]
    explained = explain_codes(Verbatim(), codes, ["<b>cat</b>", "dog", "dog", "ship", "ship", "ship", None])
    assert explained.subcodes.to_numpy().tolist() == [
        [0, 0, ["<b>cat</b>"], ["dog"], 1],
        [0, 2, ["ship"], [], 2 / 3],
        [1, 1, ["<b>cat</b>", "ship"], ["dog"], 1],
    ]
    assert explained.shared.to_numpy().tolist() == [[[0, 1], ["<b>cat</b>"], ["dog"]]]
    assert "dog, <b>cat</b>" in repr(explained) and "<b>" not in explained._repr_html_()


@pytest.mark.filterwarnings("ignore:.*exact copy")
@pytest.mark.parametrize("method", ["itq", "cluster-id"])
def test_a_run_of_any_method_with_codes(method):
    data = blobs(spread=0.05)
    data.inputs[data.labels == 4] = data.inputs[data.labels == 3]
    explained = explain_codes(run(Config(dataset=data, method=method, bits=16)))
    assert explained.shared[["seen", "novel"]].to_numpy().tolist() == [[["class 3"], ["class 4"]]]


def test_a_method_without_codes_is_named():
    with pytest.raises(ValueError, match="Uncompressed has no codes"):
        explain_codes(run(Config(dataset=blobs(), method="features")))


def test_a_class_without_unlabelled_rows_votes_with_its_labelled_ones():
    split = Split(np.array([0, 1]), np.array([2, 3]), np.array([4]), np.array([0, 1]), np.array([2]))
    assert voting_rows(np.array([0, 1, 1, 2, 2]), split).tolist() == [2, 3, 0]
