"""Figures at print size. A plot function takes results and returns its figure, which `save_figure` writes."""

from combemb_lib.plots.classes import plot_predictions, plot_split
from combemb_lib.plots.codewords import plot_codeword_similarity, plot_codewords
from combemb_lib.plots.curves import pr_curves, precision_curves
from combemb_lib.plots.discovery import plot_confidence, plot_confusions, plot_new_clusters, plot_reliability
from combemb_lib.plots.images import pictures_of, plot_contact_sheet, plot_digit_agreement, plot_retrieval
from combemb_lib.plots.proposals import plot_collection, plot_files, plot_progress, plot_proposals, save_contact_sheets
from combemb_lib.plots.scores import dot_plot, plot_class_scores, plot_comparison
from combemb_lib.plots.sorting import plot_sorting_curves
from combemb_lib.plots.style import COLUMN, PAGE, paper_style, save_figure, subplots
from combemb_lib.plots.training import plot_training
from combemb_lib.plots.tsne import plot_tsne, plot_tsne_panels

__all__ = [
    "COLUMN",
    "PAGE",
    "dot_plot",
    "paper_style",
    "pictures_of",
    "plot_class_scores",
    "plot_codeword_similarity",
    "plot_codewords",
    "plot_collection",
    "plot_comparison",
    "plot_confidence",
    "plot_confusions",
    "plot_contact_sheet",
    "plot_digit_agreement",
    "plot_files",
    "plot_new_clusters",
    "plot_predictions",
    "plot_progress",
    "plot_proposals",
    "plot_reliability",
    "plot_retrieval",
    "plot_sorting_curves",
    "plot_split",
    "plot_training",
    "plot_tsne",
    "plot_tsne_panels",
    "pr_curves",
    "precision_curves",
    "save_contact_sheets",
    "save_figure",
    "subplots",
]
