"""The one training loop that every method shares."""

from combemb_lib.training.batches import Batch, Batches
from combemb_lib.training.loop import WATCH, Callback, Progress, Stage, Terms, exponential_decay, seeded, train

__all__ = [
    "WATCH",
    "Batch",
    "Batches",
    "Callback",
    "Progress",
    "Stage",
    "Terms",
    "exponential_decay",
    "seeded",
    "train",
]
