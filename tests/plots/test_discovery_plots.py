import numpy as np

from combemb_lib.discovery import Clusters
from combemb_lib.plots.discovery import plot_confidence, plot_confusions, plot_new_clusters, plot_reliability
from combemb_lib.plots.style import png_bytes


def test_confusions_put_seen_classes_first_and_surplus_clusters_last():
    counts = np.array([[0, 1, 0, 3], [0, 0, 4, 0], [4, 0, 0, 0]])
    figure = plot_confusions({"a$": counts, "too few": counts[:, :1] + 1}, ["$new$", "b", "c"], seen=[1, 2])
    ax = figure.axes[0]
    np.testing.assert_array_equal(ax.images[0].get_array(), [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0.75, 0.25]])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "c", r"\$new\$"]
    assert ax.get_title() == r"a\$: 0.92" and png_bytes(figure)


def test_new_clusters_run_from_sure_to_unsure():
    clusters = Clusters(np.array([0, 1, 1, 1]), np.array([1, 0.5, 0.9, 0.7]), np.eye(2), 1, True)
    texts = plot_new_clusters(np.zeros((4, 8, 8, 1), np.uint8), clusters).axes[0].texts
    assert [text.get_text() for text in texts] == ["cluster 1 (3)", "0.90", "0.70", "0.50"]


def test_confidence_curves_keep_the_surest_first():
    figure = plot_confidence(np.array([0.2, 0.9, 0.5]), np.array([False, True, True]), np.array([True, True, False]))
    assert [line.get_ydata().tolist() for line in figure.axes[0].lines] == [[1], [1, 0.5]]


def test_reliability_leaves_out_thin_bands():
    figure = plot_reliability({"a": np.array([[3, 20], [0.6, 18], [3, 10]])})
    assert figure.axes[0].lines[-1].get_xydata().tolist() == [[0.9, 0.5]] and png_bytes(figure)
