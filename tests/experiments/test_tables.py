import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.experiments import load_arrays, load_results, publish, publish_arrays, table
from combemb_lib.experiments.results import as_frame
from combemb_lib.locations import RESULTS
from combemb_lib.studies.reported import REPORTED_TABLE_1


def runs(values=(0.2, 0.4, 0.9), **columns):
    fixed = {"label": "A", "dataset": "toy", "bits": 24, "profile": "quick"} | columns
    return as_frame([fixed | {"split": split, "map": value} for split, value in enumerate(values)])


@given(st.lists(st.floats(0, 1), min_size=2, max_size=6))
def test_mean_deviation_and_count(values):
    (cell,) = table(runs(values)).frame.to_dict("records")
    assert (cell["mean"], cell["std"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)), abs=1e-9)
    assert cell["count"] == len(values)


def test_failed_runs_lower_the_count():
    assert table(runs().assign(error=[None, None, "lost"])).wide().iloc[0, 0] == "0.300 ± 0.141 (2)"


def test_a_control_stands_under_each_length_of_its_own_data_set():
    parts = [runs(label="Chance", bits=None), runs(bits=48), runs(bits=12), runs(dataset="other", bits=72)]
    wide = table(pd.concat(parts)).wide()
    assert list(wide.columns) == [("toy", "12 bits"), ("toy", "48 bits"), ("other", "72 bits")]
    assert (wide.loc["Chance"] != "").tolist() == [True, True, False]


def test_different_experiments_are_never_averaged():
    with pytest.raises(ValueError, match="differ in 'profile'"):
        table(pd.concat([runs(), runs(profile="smoke")]))


def test_reported_numbers_are_marked_and_kept_apart():
    scores = table(runs(label="CombEmb"), columns="bits", reported=REPORTED_TABLE_1)
    assert scores.wide().loc[["CombEmb", "CombEmb (reported)"], "24 bits"].to_numpy().ravel().tolist() == [
        "0.500 ± 0.361 (3)",
        "0.692 ± 0.047",
    ]
    assert r"O$\rightarrow$P (reported) & 0.59? {\scriptsize $\pm$ 0.060}" in scores.to_latex()


def test_users_text_stays_text(tmp_path):
    label = r"=1+1 <b>$x_1$</b> & 50% \input{x}"
    scores = table(runs(label=label, dataset="<i>my_data")).save(tmp_path / "table")
    assert pd.read_csv(tmp_path / "table.csv")["label"][0] == f"'{label}"
    assert "<b>" not in scores._repr_html_() and "<i>my" not in scores._repr_html_()
    latex = (tmp_path / "table.tex").read_text()
    assert r"\$x\_1\$" in latex and r"\& 50\% \textbackslash{}input\{x\}" in latex and r"my\_data" in latex


def test_one_level_of_headers_prints_without_tuples():
    assert list(table(runs(), columns="bits").wide().columns) == ["24 bits"]


def test_a_saved_table_says_how_its_runs_were_made(tmp_path):
    told = runs(label="Told", seed=4, settings='{"n_classes":10}', overrides="{}")
    trained = runs(seed=4, settings='{"steps":300,"epochs":null}', overrides='{"steps":300,"noise":0.5}')
    table(pd.concat([trained, told])).save(tmp_path / "table")
    caption = (tmp_path / "table.tex").read_text().splitlines()[0]
    for fact in (
        "Splits: 0, 1, 2.",
        "Seed: 4.",
        "Training: 300 steps.",
        "noise=0.5 (A)",
        "number of classes: only Told.",
    ):
        assert fact in caption
    saved = pd.read_csv(tmp_path / "table.csv").fillna("")[["splits", "schedule", "told_class_count"]]
    assert saved.to_numpy().tolist() == [["[0, 1, 2]", "300 steps", False], ["[0, 1, 2]", "", True]]


def test_latex_for_a_paper():
    both = pd.concat([runs(), runs([0.3, 1.0], label="B"), runs(label="C")])
    scores = table(both.assign(all=both["map"], novel=1 - both["map"], n_classes=12), ["all", "novel", "n_classes"])
    latex = scores.to_latex(bold_best=True, percent=True, old_new=True, repeat_counts=False, deviation=False)
    assert r"A & 50.0 & \textbf{50.0} & 12.0 \\" in latex and r"C & 50.0 & \textbf{50.0}" in latex
    assert r"B & \textbf{65.0} {\scriptsize (2)} & 35.0" in latex and "mean over 3 runs unless" in latex
    assert "{All}" in latex and "{New}" in latex
    with pytest.raises(ValueError, match="Did you mean 'percent'"):
        scores.to_latex(per_cent=True)


def test_the_best_is_among_methods_and_never_a_reported_number():
    both = pd.concat([runs([0.1], label="CombEmb"), runs([0.2], label="B")])
    for layout in {"columns": "bits", "reported": REPORTED_TABLE_1}, {"rows": "dataset", "columns": "label"}:
        assert re.findall(r"textbf{(.*?)}", table(both, **layout).to_latex(bold_best=True)) == ["0.200"]


def test_publishing_replaces_a_run_and_keeps_the_others(tmp_path):
    publish(runs().assign(precision=[np.array([1, 0.123456])] * 3), "scores", tmp_path)
    publish(runs([0.5, 0.1]).assign(error=[None, "lost"]), "scores", tmp_path)
    published = load_results("scores", tmp_path)
    assert published["map"].tolist() == [0.5, 0.4, 0.9] and published["precision"][1].tolist() == [1, 0.1235]
    with pytest.raises(FileNotFoundError, match="Did you mean 'scores'"):
        load_results("score", tmp_path)


def test_runs_that_differ_only_in_settings_never_replace_one_another(tmp_path):
    first, second = runs(overrides='{"steps":1}'), runs([0.7] * 3, overrides='{"steps":2}')
    with pytest.raises(ValueError, match="differ in 'overrides'"):
        publish(pd.concat([first, second]), "scores", tmp_path, overwrite=True)
    publish(first, "scores", tmp_path)
    with pytest.raises(ValueError, match="own label"):
        publish(second, "scores", tmp_path)
    assert load_results("scores", tmp_path)["map"].tolist() == [0.2, 0.4, 0.9]
    publish(second, "scores", tmp_path, overwrite=True)
    assert load_results("scores", tmp_path)["map"].tolist() == [0.7] * 3


def test_arrays_round_trip(tmp_path):
    publish_arrays("some", {"names": ["007"], "maps": {"A": np.eye(2)}}, tmp_path)
    loaded = load_arrays("some", tmp_path)
    assert loaded["names"] == ["007"] and np.array_equal(loaded["maps"]["A"], np.eye(2))


def test_a_damaged_or_newer_file_is_named(tmp_path):
    (tmp_path / "cut.jsonl").write_text('{"format_version":1,"map":0.')
    (tmp_path / "new.jsonl").write_text('{"format_version":2}')
    for name, message in ("cut", "cut.jsonl is damaged"), ("new", "Upgrade"):
        with pytest.raises(ValueError, match=message):
            load_results(name, tmp_path)


@pytest.mark.parametrize("path", sorted(RESULTS.glob("*.json*")), ids=lambda path: path.name)
def test_committed_results_load_and_hold_no_machine_path(path):
    assert len((load_results if path.suffix == ".jsonl" else load_arrays)(path.stem))
    assert not re.search(r"/(tmp|home|Users|root|opt|work)/|[A-Z]:\\\\", path.read_text())
