"""Data sources (benchmarks, folders, CSV files, arrays) and the splits made of them."""

from combemb_lib.datasets.dataset import Dataset
from combemb_lib.datasets.features import frozen_features
from combemb_lib.datasets.files import SkippedFilesWarning, describe_skipped
from combemb_lib.datasets.images import ImageFiles, as_image_files
from combemb_lib.datasets.inputs import encode_labels
from combemb_lib.datasets.loading import load_dataset
from combemb_lib.datasets.sheets import as_text_cell
from combemb_lib.datasets.splits import Split, can_hide_classes, open_set_split

__all__ = [
    "Dataset",
    "ImageFiles",
    "SkippedFilesWarning",
    "Split",
    "as_image_files",
    "as_text_cell",
    "can_hide_classes",
    "describe_skipped",
    "encode_labels",
    "frozen_features",
    "load_dataset",
    "open_set_split",
]
