"""SimCLR pre-training (Chen et al., ICML 2020), with the CIFAR-10 settings of SCAN (Van Gansbeke et al., ECCV 2020).

It reads no label and none of the method's own training settings, so one checkpoint serves every method.
"""

from typing import TYPE_CHECKING

import numpy as np
import torch
from filelock import FileLock
from torch import nn

from combemb_lib.backbones import Backbone
from combemb_lib.baselines.discovery.parts import cosine_decay, info_nce
from combemb_lib.combemb.losses import unit
from combemb_lib.datasets.images import content_of
from combemb_lib.datasets.inputs import Inputs
from combemb_lib.locations import data_dir
from combemb_lib.storage import fingerprint
from combemb_lib.training import Batch, Callback, Stage, Terms, augment, seeded, train
from combemb_lib.training.checkpoints import to_arrays

if TYPE_CHECKING:
    from combemb_lib.framework.neural import NeuralMethod

VERSION = 1  # part of a checkpoint's key: raise it when the recipe changes
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, TEMPERATURE = 512, 0.4, 1e-4, 0.1


def pretrain(model: "NeuralMethod", backbone: Backbone, inputs: Inputs, callback: Callback | None) -> None:
    """Train `backbone` in place for `model.simclr_epochs`. A stopped run resumes, and a finished one is only loaded."""
    start = repr(backbone), to_arrays(backbone.state_dict()), getattr(next(iter(backbone.early), None), "size", None)
    key = fingerprint(VERSION, content_of(inputs), start, model.simclr_epochs, model.seed_, model.amp)
    checkpoint = data_dir() / "simclr" / f"{key}.safetensors"
    views = augment.simclr if inputs.ndim == 4 and inputs.shape[3] == 3 else augment.default_augment(inputs.shape[1:])

    model._place(backbone)
    with FileLock(checkpoint.with_suffix(".lock")), seeded(model.seed_, model._device):
        projector = nn.Sequential(nn.Linear(backbone.width, 512), nn.ReLU(), nn.Linear(512, 128))
        network = model._place(nn.ModuleList([backbone, projector]))

        def losses(batch: Batch) -> Terms:
            first, second = unit(projector(model._features(torch.cat(batch.views), backbone))).chunk(2)
            return {"contrastive": info_nce(first, second, TEMPERATURE)}

        batches = model._batches(labels=np.full(len(inputs), -1), augment=views, size=BATCH_SIZE)
        optimiser = torch.optim.SGD(network.parameters(), LEARNING_RATE, 0.9, weight_decay=WEIGHT_DECAY, fused=True)
        steps = model.simclr_epochs * batches.steps_per_epoch
        stage = Stage("simclr", network, losses, batches, optimiser, steps, cosine_decay)
        model.history_ += train(stage, callback, checkpoint, model.accelerate)
