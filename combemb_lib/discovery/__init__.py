"""Novel category discovery on arrays: clustering with some labels, the number of classes, and scores."""

from combemb_lib.discovery.clusters import Clusters
from combemb_lib.discovery.kmeans import semi_supervised_kmeans, squared_distances
from combemb_lib.discovery.metric import learn_metric
from combemb_lib.discovery.neighbours import smooth
from combemb_lib.discovery.pipeline import discover, estimate_class_count
from combemb_lib.discovery.scores import (
    Accuracy,
    cluster_accuracy,
    collection_scores,
    correct_by_name,
    discovery_scores,
    match_clusters,
    orca_accuracy,
    reliability,
    separately_matched_accuracy,
)

__all__ = [
    "Accuracy",
    "Clusters",
    "cluster_accuracy",
    "collection_scores",
    "correct_by_name",
    "discover",
    "discovery_scores",
    "estimate_class_count",
    "learn_metric",
    "match_clusters",
    "orca_accuracy",
    "reliability",
    "semi_supervised_kmeans",
    "separately_matched_accuracy",
    "smooth",
    "squared_distances",
]
