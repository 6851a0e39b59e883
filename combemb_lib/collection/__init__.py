"""Your own images: from a partly labelled folder to an index, proposed classes and a sheet to correct."""

from combemb_lib.collection.demonstration import write_demonstration
from combemb_lib.collection.quality import estimate_quality
from combemb_lib.collection.rounds import Round, load_collection, organise

__all__ = ["Round", "estimate_quality", "load_collection", "organise", "write_demonstration"]
