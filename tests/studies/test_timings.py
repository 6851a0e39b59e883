from combemb_lib.experiments import publish_arrays
from combemb_lib.lessons.timings import plot_timings
from combemb_lib.studies.timings import load_timings, timing_table

ROWS = [
    {"case": "search", "ms": 0.5, "baseline": "Faiss", "baseline_ms": 2000.0, "target": "2×", "met": True},
    {"case": "fit", "ms": 50_000.0, "tenfold_ms": 90_000.0, "target": "45 s", "met": False},
    {"case": "GPU step", "target": "10×", "check": "not measured"},
]


def test_timings_show_ratios_misses_and_gaps(tmp_path):
    publish_arrays("speed", {"item": {"rows": ROWS, "hardware": "a laptop", "data": "synthetic"}}, tmp_path)
    timings = load_timings(tmp_path)
    shown = timing_table(timings)[["Time", "Speed-up", "Target"]]
    assert shown.to_numpy().tolist() == [
        ["0.5 ms", "4000.0×", "2×: met"],
        ["50.0 s", "", "45 s: missed"],
        ["", "", "10×"],
    ]
    assert "Baseline" not in timing_table(timings[1:])
    assert [label.get_text() for label in plot_timings(timings).axes[0].get_yticklabels()] == ["search\nagainst Faiss"]
