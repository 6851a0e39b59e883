"""The engine that sorts a collection, on arrays: what to ask next, and what the answers imply for the other rows."""

from combemb_lib.collection.sorter.sorter import Sorter
from combemb_lib.collection.sorter.space import Space

__all__ = ["Sorter", "Space"]
