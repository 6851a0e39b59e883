"""Data sources (benchmarks, folders, CSV files, arrays) and the splits made of them."""

from combemb_lib.datasets.dataset import Dataset
from combemb_lib.datasets.images import ImageFiles
from combemb_lib.datasets.loading import load_dataset
from combemb_lib.datasets.splits import Split, open_set_split

__all__ = ["Dataset", "ImageFiles", "Split", "load_dataset", "open_set_split"]
