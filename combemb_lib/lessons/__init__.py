"""Helpers that serve one notebook. They are no part of the API."""

from combemb_lib.lessons.affinity import plot_class_blocks, plot_trials
from combemb_lib.lessons.analysis import (
    closest_classes,
    examples,
    load_single_label,
    neighbour_labels,
    where_novel_classes_go,
)
from combemb_lib.lessons.explorers import meta_class_explorer, pair_explorer, partition_explorer, tsne_explorer
from combemb_lib.lessons.feedback import check
from combemb_lib.lessons.meta_sets import plot_meta_set, plot_set_agreement
from combemb_lib.lessons.recording import record_library
from combemb_lib.lessons.sheets import plot_groups, plot_searches
from combemb_lib.lessons.subvectors import plot_score_tables, plot_soft_assignment
from combemb_lib.lessons.timings import plot_timings
from combemb_lib.lessons.toy import plot_partition, toy_classes
from combemb_lib.lessons.workbench import Workbench, try_out

__all__ = [
    "Workbench",
    "check",
    "closest_classes",
    "examples",
    "load_single_label",
    "meta_class_explorer",
    "neighbour_labels",
    "pair_explorer",
    "partition_explorer",
    "plot_class_blocks",
    "plot_groups",
    "plot_meta_set",
    "plot_searches",
    "plot_partition",
    "plot_score_tables",
    "plot_set_agreement",
    "plot_soft_assignment",
    "plot_timings",
    "plot_trials",
    "record_library",
    "toy_classes",
    "try_out",
    "tsne_explorer",
    "where_novel_classes_go",
]
