"""SimCLR pre-training (Chen et al., ICML 2020), with the CIFAR-10 settings of SCAN (Van Gansbeke et al., ECCV 2020).

It reads no label and none of a method's own training settings, so one checkpoint serves every method.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from filelock import FileLock
from torch import Tensor, nn

from combemb_lib.backbones import Backbone
from combemb_lib.datasets.images import content_of
from combemb_lib.datasets.inputs import Inputs
from combemb_lib.devices import seeded
from combemb_lib.identity import identity_of
from combemb_lib.locations import data_dir
from combemb_lib.training import augment
from combemb_lib.training.batches import Batch, Batches
from combemb_lib.training.loop import Stage, Trainer, cosine_decay
from combemb_lib.training.precision import has_bfloat16, place, run_backbone
from combemb_lib.training.step import Terms

LEARNING_RATE = 0.4  # for 512 images a batch, and in proportion for others
WEIGHT_DECAY, TEMPERATURE = 1e-4, 0.1


def nt_xent(projections: Tensor, temperature: float) -> Tensor:
    """Each of the (2B, D) rows must pick its other view, B rows away, out of the 2B - 1 others."""
    vectors, rows = F.normalize(projections), torch.arange(len(projections), device=projections.device)
    logits = (vectors @ vectors.T / temperature).masked_fill(rows[:, None] == rows, -torch.inf)
    return F.cross_entropy(logits, rows.roll(len(rows) // 2))


@dataclass
class SimCLR:
    epochs: int
    batch_size: int
    seed: int
    amp: bool

    def pretrain(self, backbone: Backbone, inputs: Inputs, trainer: Trainer, device: torch.device) -> None:
        """Train `backbone` in place. A stopped run resumes, and a finished one is only loaded."""
        checkpoint = data_dir() / "simclr" / f"{identity_of(self, backbone, content_of(inputs))}.safetensors"
        in_colour = inputs.ndim == 4 and inputs.shape[3] == 3
        views = augment.simclr if in_colour else augment.default_augment(inputs.shape[1:])
        batches = Batches(inputs, np.full(len(inputs), -1), views, size=self.batch_size, device=device, seed=self.seed)
        bfloat16 = self.amp and has_bfloat16(device)

        def losses(batch: Batch) -> Terms:
            features = run_backbone(backbone, torch.cat(batch.views), bfloat16)
            return {"contrastive": nt_xent(projector(features), TEMPERATURE)}

        with FileLock(checkpoint.with_suffix(".lock")), seeded(self.seed, device):
            projector = nn.Sequential(nn.Linear(backbone.width, 512), nn.ReLU(), nn.Linear(512, 128))
            network = place(nn.ModuleList([backbone, projector]), device)
            learning_rate = LEARNING_RATE * self.batch_size / 512
            optimiser = torch.optim.SGD(network.parameters(), learning_rate, 0.9, weight_decay=WEIGHT_DECAY, fused=True)
            steps = self.epochs * batches.steps_per_epoch
            stage = Stage("simclr", network, losses, batches, optimiser, steps, cosine_decay, None, "simclr_batch_size")
            trainer.train(stage, checkpoint)
