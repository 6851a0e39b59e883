"""Your own images: from a partly labelled folder to an index, proposed classes and a sheet to correct."""

from combemb_lib.collection.demonstration import write_demonstration
from combemb_lib.collection.quality import estimate_quality
from combemb_lib.collection.rounds import Round, load_collection, organise
from combemb_lib.collection.sorter import Sorter

__all__ = ["Round", "Sorter", "estimate_quality", "load_collection", "organise", "write_demonstration"]
