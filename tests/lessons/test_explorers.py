import io
from dataclasses import replace

import numpy as np
import pytest
from ipywidgets import IntSlider
from matplotlib.text import Text
from PIL import Image

from combemb_lib import CombEmb, load_dataset, open_set_split
from combemb_lib.baselines.codes.pq import PQ
from combemb_lib.lessons.explorers import meta_class_explorer, pair_explorer, tsne_explorer
from combemb_lib.plots.style import subplots
from combemb_lib.widgets import live
from combemb_lib.widgets.search import search_explorer
from combemb_lib.widgets.view import Explorer


@pytest.fixture(scope="module")
def digits():
    data = load_dataset("digits")
    data = replace(data, class_names=[f"<b>$\\no{name}$" for name in data.class_names])
    return data, open_set_split(data.labels, novel=[1, 4, 5])


def upload(explorer, content):
    explorer.controls["upload"].value = "mine.png", content


def test_search_takes_an_upload_survives_a_bad_one_and_goes_back_to_picking(digits):
    data, split = digits
    explorer = search_explorer(PQ(bits=16).fit(data.inputs[split.train]), data, split)
    picked = np.array(explorer.figure.axes[0].images[0].get_array())
    assert "Query: &lt;b&gt;$\\no1$, image 0" in explorer.caption.value

    same_image = io.BytesIO()
    Image.fromarray(data.inputs[split.query[data.labels[split.query] == 1][0], ..., 0]).save(same_image, "png")
    upload(explorer, same_image.getvalue())
    assert "Query: mine.png" in explorer.caption.value
    assert np.array_equal(explorer.figure.axes[0].images[0].get_array(), picked)

    upload(explorer, b"not a picture")
    assert "Cannot read mine.png: not an image" in explorer.caption.value
    explorer.controls["label"].value = 4
    assert "no4$, image 0" in explorer.caption.value


def test_feature_vectors_can_be_picked_but_not_uploaded(digits):
    data, split = digits
    data = replace(data, inputs=data.inputs.reshape(len(data), -1).astype(np.float32))
    explorer = search_explorer(PQ(bits=16).fit(data.inputs[split.train]), data, split)
    assert "upload" not in explorer.controls and "of its 4 subcodes" in explorer.caption.value


def test_a_subcode_is_named_only_after_classes_that_mostly_have_it(digits):
    data, split = digits

    def meanings(model):
        figure = search_explorer(model.fit(data.inputs[split.train]), data, split).figure
        return {text.get_text() for text in figure.findobj(Text) if text.get_text().startswith("like")}

    assert meanings(PQ(bits=64, piece_bits=8)) == {"like no seen class"}  # 256 values scatter every class
    assert meanings(PQ(bits=8, piece_bits=1)) - {"like no seen class"}


def test_meta_class_explorer_lists_the_groups_of_the_chosen_set(digits):
    data, split = digits
    sets = {"random": np.array([[0, 0, 0, 1, 1, 1, 1], [0, 1, 1, 1, 1, 1, 0]])}
    explorer = meta_class_explorer(sets, replace(data, class_names=list("abcdefghij")), split)
    explorer.controls["position"].value = 1
    assert "set 1: a, j | c, d, g, h, i" in explorer.caption.value


def test_gamma_slider_says_how_often_the_pairs_are_right():
    similarity = np.array([[1, 0.9, 0.6], [0.9, 1, 0.1], [0.6, 0.1, 1]])
    explorer = pair_explorer({"z": similarity}, np.array([0, 0, 1]), np.array([False, False, True]), 0.8)
    assert "100% of the chosen pairs are right" in explorer.caption.value
    explorer.controls["gamma"].value = 0.5
    assert "50% of the chosen pairs are right" in explorer.caption.value
    explorer.controls["gamma"].value = 1
    assert "no pair is chosen" in explorer.caption.value


def test_tsne_explorer_counts_the_neighbours_of_a_class():
    labels = np.repeat([0, 1], 11)
    points = 100 * labels[:, None] + np.random.default_rng(0).normal(size=(22, 2))
    snapshot = {"class_names": ["cat", "dog"], "seen": [0], "novel": [1], "labels": labels}
    assert "of dog on the map are 100% dog." in tsne_explorer(snapshot | {"coordinates": {"a": points}}).caption.value


def test_an_error_in_a_callback_is_shown_and_raised():
    explorer = Explorer("any", lambda count: (subplots()[0], str(1 / count)), count=IntSlider(1))
    with pytest.raises(ZeroDivisionError):
        explorer.controls["count"].value = 0
    assert "ZeroDivisionError" in explorer.caption.value


def test_live_curves_follow_a_fit(digits, monkeypatch):
    data, split = digits
    shown, clock = [], iter(range(1000))
    monkeypatch.setattr(live, "display", shown.append)
    monkeypatch.setattr(live, "monotonic", lambda: next(clock))
    curves = live.LiveCurves()
    CombEmb(steps=3, batch_size=8, meta_classes="random").fit(data.inputs[:99], data.labels[:99], callback=curves)
    assert shown == [curves] and "step 3 of 3" in curves.status.value
    assert bytes(curves.picture.value).startswith(b"\x89PNG")
