"""Helpers that serve one notebook. They are no part of the API."""

from combemb_lib.lessons.affinity import plot_affinities
from combemb_lib.lessons.analysis import augmented, examples, load_single_label, neighbour_labels, pair_quality
from combemb_lib.lessons.explorers import meta_class_explorer, pair_explorer, partition_explorer, tsne_explorer
from combemb_lib.lessons.meta_sets import plot_meta_set
from combemb_lib.lessons.pairs import plot_pairs
from combemb_lib.lessons.subvectors import plot_meta_loss, plot_scores, plot_similarity_loss, plot_soft_assignment
from combemb_lib.lessons.timings import plot_timings
from combemb_lib.lessons.toy import plot_partition, toy_classes

__all__ = [
    "augmented",
    "examples",
    "load_single_label",
    "meta_class_explorer",
    "neighbour_labels",
    "pair_explorer",
    "pair_quality",
    "partition_explorer",
    "plot_affinities",
    "plot_meta_loss",
    "plot_meta_set",
    "plot_pairs",
    "plot_partition",
    "plot_scores",
    "plot_similarity_loss",
    "plot_soft_assignment",
    "plot_timings",
    "toy_classes",
    "tsne_explorer",
]
