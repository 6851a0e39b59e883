"""Data sources (benchmarks, folders, sheets, arrays), the one check of X and y, and splits."""

from combemb_lib.datasets.dataset import Dataset, warn_if_all_labelled
from combemb_lib.datasets.decoding import PHOTO_SHAPE, decode, why_unreadable
from combemb_lib.datasets.features import frozen_features
from combemb_lib.datasets.files import SkippedFilesWarning, describe_skipped
from combemb_lib.datasets.images import ImageFiles, as_image_files
from combemb_lib.datasets.inputs import check_inputs, content_keys, count_shared_items, encode_labels
from combemb_lib.datasets.loading import load_dataset
from combemb_lib.datasets.names import LabelWarning, class_ids, means_unlabelled, name_key, number_classes, tidy_name
from combemb_lib.datasets.sheets import as_text_cell, read_labels, read_rows, write_sheet
from combemb_lib.datasets.splits import Split, can_hide_classes, open_set_split

__all__ = [
    "Dataset",
    "ImageFiles",
    "LabelWarning",
    "PHOTO_SHAPE",
    "SkippedFilesWarning",
    "Split",
    "as_image_files",
    "as_text_cell",
    "can_hide_classes",
    "check_inputs",
    "class_ids",
    "content_keys",
    "count_shared_items",
    "decode",
    "describe_skipped",
    "encode_labels",
    "frozen_features",
    "load_dataset",
    "means_unlabelled",
    "name_key",
    "number_classes",
    "open_set_split",
    "read_labels",
    "read_rows",
    "tidy_name",
    "warn_if_all_labelled",
    "why_unreadable",
    "write_sheet",
]
