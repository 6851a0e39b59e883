import pandas as pd
import pytest

from combemb_lib.experiments import Config, load_results, table
from combemb_lib.locations import CHECKOUT
from combemb_lib.methods import CombEmb
from combemb_lib.studies import (
    STUDIES,
    TABLE_2_ROWS,
    ablation_rows,
    measure,
    published_runs,
    published_snapshots,
    study,
    wanted_sources,
    wanted_splits,
)
from combemb_lib.studies.base import Study
from combemb_lib.studies.docs import stale_pages, with_tables
from tests.experiments.toy import blobs

SWEEPS = [name for name, each in STUDIES.items() if isinstance(each, Study)]
TINY = Config(dataset=blobs(per_class=12), profile="smoke", settings={"steps": 1})


@pytest.mark.parametrize("name", SWEEPS)
def test_every_published_row_can_be_asked_for_by_its_label(name):
    runs = load_results(name).drop_duplicates("label")
    assert set(runs["label"]) <= set(STUDIES[name].rows)
    for run in runs.to_dict("records"):
        described = Config(method=run["label"], task=run["task"]).describe()
        assert all(described[column] == run[column] for column in ("label", "method", "overrides", "count_given"))


def test_a_study_takes_names_or_rows():
    configs = study(Config(), ["PQ, byte pieces", "chance"], bits=[12, 24])
    assert [each.label for each in configs] == ["PQ, byte pieces"] * 2 + ["Chance"]


def test_a_users_subclass_is_taken_apart_and_another_method_is_one_row():
    class Mine(CombEmb):
        spread: float = 1.0

    methods = [{"method": Mine, "settings": {"spread": 2.0}}, "pq"]
    rows = {
        each.label: (each.method_class.__name__, each.overrides)
        for each in study(Config(), ablation_rows(TABLE_2_ROWS, methods))
    }
    assert list(rows) == ["GPQ", "Mine: Random", "Mine: Clustering", "PQ"]
    assert rows["Mine: Random"] == ("Mine", {"spread": 2.0, "meta_classes": "random"})
    assert ablation_rows(TABLE_2_ROWS, ["combemb"]) == TABLE_2_ROWS


def test_our_results_are_drawn_beside_a_users_data_only_if_she_asks():
    assert published_runs("retrieval", wanted_sources(["auto"], "mine.npz")).empty
    assert not published_snapshots("tsne", wanted_sources(["auto"], "mine.npz"))
    assert set(published_runs("retrieval", wanted_sources(["digits"], "mine.npz"))["source"]) == {"digits"}
    assert published_runs("retrieval", wanted_sources(["auto"], "groceries"))["source"].nunique() > 1


def test_the_splits_that_a_notebook_asks_for():
    assert [wanted_splits(["kiwi"]), wanted_splits(1, True), wanted_splits(1, True, 2)] == [
        [["kiwi"]],
        [0, 1, 2],
        [0, 1],
    ]


def test_rows_that_are_one_run_are_published_once_and_read_under_each_label(tmp_path):
    measure("ablations", TINY, [4], ["Clustering", "All three losses", "Random"], seeds=[0, 1], folder=tmp_path)
    assert load_results("retrieval", tmp_path)["label"].tolist() == ["CombEmb"] * 6
    assert load_results("ablations", tmp_path)["label"].tolist() == ["Random"] * 6
    scores = published_runs("ablations", folder=tmp_path).groupby("label")["map"].agg(list)
    assert scores["CombEmb"] == scores["Clustering"] == scores["All three losses"] != scores["Random"]


def test_two_presets_of_one_data_set_stay_apart(tmp_path):
    for preset in None, "paper-cub":
        measure("retrieval", TINY.replace(preset=preset), labels=["features"], folder=tmp_path)
        measure("snapshots", TINY.replace(preset=preset), [4], ["features"], folder=tmp_path)
    both = table(published_runs("retrieval", folder=tmp_path), columns="dataset")
    assert list(both.wide()) == ["blobs", "blobs (paper-cub)"]
    assert set(published_runs("retrieval", ["blobs-paper-cub"], tmp_path)["preset"]) == {"paper-cub"}
    snapshots = published_snapshots("codewords", folder=tmp_path)
    assert [each["title"] for each in snapshots.values()] == list(both.wide())
    with pytest.raises(ValueError, match="Did you mean 'blobs'"):
        published_runs("retrieval", ["blob"], tmp_path)


def test_results_files_of_the_first_release_load():
    folder = CHECKOUT / "tests" / "fixtures" / "results-format-1"
    runs = published_runs("ablations", folder=folder)  # that release repeated CombEmb's runs in this file
    assert runs.groupby("label").size().to_dict() == {"CombEmb": 1, "O→P": 1, "Clustering": 1, "All three losses": 1}
    assert "600 steps" in table(runs).caption


def test_the_docs_tables_agree_with_the_results():
    assert [path.name for path, _ in stale_pages(CHECKOUT)] == [], "Run python -m combemb_lib.studies.docs"


def test_a_block_is_filled_and_the_prose_stays():
    tables = {"t": pd.DataFrame({"a|b": ["1", ""]}, ["x", "y"])}
    page = "Before\n<!-- table: t -->\n{}<!-- end -->\nAfter\n"
    filled = page.format("| | a\\|b |\n|---|---|\n| x | 1 |\n| y | |\n")
    assert with_tables(page.format("old\n"), tables) == with_tables(page.format(""), tables) == filled
    with pytest.raises(ValueError, match="No study has a table 't'"):
        with_tables(filled, {})
