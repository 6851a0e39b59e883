"""Figures at print size. A plot function takes results and returns its figure; it neither trains nor saves."""

from combemb_lib.plots.classes import plot_codeword_similarity, plot_codewords, plot_predictions, plot_split
from combemb_lib.plots.curves import dot_plot, pr_curves, precision_curves
from combemb_lib.plots.discovery import plot_confidence, plot_confusions, plot_new_clusters
from combemb_lib.plots.images import pictures_of, plot_contact_sheet, plot_digit_agreement, plot_retrieval
from combemb_lib.plots.proposals import plot_collection, plot_files, plot_progress, plot_proposals, save_contact_sheets
from combemb_lib.plots.style import COLUMN, PAGE, method_label, paper_style, save_figure, subplots
from combemb_lib.plots.training import plot_training
from combemb_lib.plots.tsne import plot_tsne, plot_tsne_panels

__all__ = [
    "COLUMN",
    "PAGE",
    "dot_plot",
    "method_label",
    "paper_style",
    "pictures_of",
    "plot_codeword_similarity",
    "plot_codewords",
    "plot_collection",
    "plot_confidence",
    "plot_confusions",
    "plot_contact_sheet",
    "plot_digit_agreement",
    "plot_files",
    "plot_new_clusters",
    "plot_predictions",
    "plot_progress",
    "plot_proposals",
    "plot_retrieval",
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
