import numpy as np

from combemb_lib.experiments import Config
from combemb_lib.studies import collection_split, comparison, measure, published_collections


def test_a_collection_has_a_long_tail_and_five_labels_for_each_named_class():
    labels = np.arange(10).repeat(200)
    split = collection_split(labels, 0.5, seed=3)
    sizes = np.bincount(labels[split.train])
    assert (sizes.max(), sizes.min()) == (150, 8) and not np.isin(split.query, split.train).any()
    assert labels[split.labelled].tolist() == split.seen.repeat(5).tolist() and len(split.seen) == 5


def test_the_study_publishes_every_condition(tmp_path):
    measure("collections", Config(dataset="groceries"), labels=["discover"], folder=tmp_path)
    runs = published_collections(folder=tmp_path)
    assert runs.groupby("protocol").size().tolist() == [3, 3, 3] and runs["accuracy"].mean() > 0.75
    assert published_collections(["none"], tmp_path).empty


def test_rivals_keep_their_own_schedules_unless_their_labels_say_otherwise():
    own, short = (comparison(Config(dataset="digits"), ["simgcd"], steps, [0])[-1] for steps in (0, 300))
    assert (own.label, own.overrides) == ("SimGCD", {})
    assert (short.label, short.overrides) == ("SimGCD, 300 steps", {"steps": 300})
