"""The one training loop that every method shares."""

from combemb_lib.training.batches import Batch, Batches
from combemb_lib.training.loop import Callback, Progress, Stage, Trainer, cosine_decay, exponential_decay
from combemb_lib.training.step import WATCH, Terms

__all__ = [
    "WATCH",
    "Batch",
    "Batches",
    "Callback",
    "Progress",
    "Stage",
    "Terms",
    "Trainer",
    "cosine_decay",
    "exponential_decay",
]
