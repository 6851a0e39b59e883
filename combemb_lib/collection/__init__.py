"""Your own images: sort a partly labelled folder into classes, export it, search it, and name later ones."""

from combemb_lib.collection.catalogue import Changes
from combemb_lib.collection.collection import Collection
from combemb_lib.collection.demonstration import play_owner, write_demonstration, write_groceries
from combemb_lib.collection.quality import estimate_quality
from combemb_lib.collection.rounds import Round, load_collection, organise
from combemb_lib.collection.sorter import Sorter

__all__ = [
    "Changes",
    "Collection",
    "Round",
    "Sorter",
    "estimate_quality",
    "load_collection",
    "organise",
    "play_owner",
    "write_demonstration",
    "write_groceries",
]
