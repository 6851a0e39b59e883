"""CombEmb's training step as it is usually written: a DataLoader of PIL images, float32, eager, one head at a time."""

import copy
import time

import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms


class TwoViews(Dataset):
    def __init__(self, inputs, labels):
        self.inputs, self.labels = inputs, labels
        if inputs.ndim == 2:
            self.transform = nn.Dropout(0.2)
        elif inputs.shape[3] == 1:
            wobble = transforms.RandomAffine(8, (0.1, 0.1), (0.85, 1.15), 8, transforms.InterpolationMode.BILINEAR)
            self.transform = transforms.Compose([wobble, transforms.ToTensor()])
        else:
            crop = transforms.RandomCrop(inputs.shape[1], inputs.shape[1] // 8)
            self.transform = transforms.Compose([crop, transforms.RandomHorizontalFlip(), transforms.ToTensor()])

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        item = self.inputs[row]
        item = torch.from_numpy(item) if item.ndim == 1 else Image.fromarray(item.squeeze())
        return self.transform(item), self.transform(item), self.labels[row]


class PlainCombEmb(nn.Module):
    """A copy of a fitted `CombEmb`'s network, with a module for each meta-class set."""

    def __init__(self, model):
        super().__init__()
        network = copy.deepcopy(model.network_).to(memory_format=torch.contiguous_format)
        self.model, self.backbone, self.predictor = model, network["backbone"], network["predictor"]
        raw_prototypes = network["head"].raw_prototypes
        self.linear, self.prototypes = network["head"].linear, nn.ParameterList(raw_prototypes.detach().unbind())
        self.register_buffer("sets", torch.as_tensor(model.meta_class_sets_, device=self.linear.weight.device))

    def forward(self, view):
        pieces, scores, embedding = [], [], []
        outputs = self.linear(self.backbone(view)).chunk(len(self.prototypes), dim=1)
        for output, raw_prototypes in zip(outputs, self.prototypes, strict=True):
            prototypes = F.normalize(raw_prototypes)
            pieces.append(F.normalize(output))
            scores.append(pieces[-1] @ prototypes.T)
            embedding.append(F.softmax(self.model.sharpness * scores[-1], dim=1) @ prototypes)
        return F.normalize(torch.cat(pieces, 1)), scores, torch.cat(embedding, 1)

    def loss(self, first, second, labels):
        model, n_labelled = self.model, len(labels)
        pieces, scores, embedding = self(first)
        with torch.no_grad():
            other_view = self(second)[2]
        pairs = zip(scores, self.sets, strict=True)
        meta = sum(F.cross_entropy(s[:n_labelled] / model.temperature, groups[labels]) for s, groups in pairs)
        directions = F.normalize(embedding)
        positives = (directions[n_labelled:] @ directions.T >= model.pair_threshold_).float()
        logits = model._kappa() * pieces[n_labelled:] @ directions.T
        similarity = F.cross_entropy(logits, positives / positives.sum(1, keepdim=True))
        consistency = -F.cosine_similarity(self.predictor(embedding), other_view).mean()
        return (
            model.meta_weight * meta / len(scores)
            + model._alpha() * similarity
            + model.consistency_weight * consistency
        )


def seconds_per_step(model, inputs, labels, workers, steps):
    """Train a copy of `model`. The time leaves out the first third of the steps, which also start the workers."""
    network, half = PlainCombEmb(model).train(), (model.batch_size or 256) // 2
    device, optimiser = network.sets.device, torch.optim.AdamW(network.parameters(), model.learning_rate)
    loaders = []
    for rows in (labels >= 0, labels < 0):
        data = TwoViews(inputs[rows], labels[rows])
        sampler = RandomSampler(data, num_samples=2 * half * steps)  # more than is used, so workers never run dry
        loaders.append(DataLoader(data, half, sampler=sampler, num_workers=workers, pin_memory=device.type == "cuda"))
    times = []
    for _, labelled, unlabelled in zip(range(steps), *loaders, strict=False):
        first, second = (torch.cat([labelled[view], unlabelled[view]]).to(device) for view in (0, 1))
        loss = network.loss(first, second, labelled[2].to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()
        times.append(time.perf_counter())
    return (times[-1] - times[steps // 3]) / (steps - 1 - steps // 3)
