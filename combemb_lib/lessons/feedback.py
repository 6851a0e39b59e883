"""`check`: try a function that a student wrote on a small example, and say what is wrong with it."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from sklearn.metrics import adjusted_rand_score
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from combemb_lib.checks import check_choice
from combemb_lib.combemb import losses
from combemb_lib.devices import seeded
from combemb_lib.lessons.recording import record_library

B, L, M, K, D, S = 11, 5, 3, 4, 6, 7  # all different, so that a mixed-up axis shows


class NotYet(Exception):
    """What is wrong with an exercise. A notebook shows the message alone."""

    def _render_traceback_(self) -> list[str]:
        return [f"✗ {self}"]


def check(exercise: Callable[..., Any]) -> None:
    """Say that `exercise`, a function or class of lessons 2 to 4, is right, or stop with what is wrong."""
    name = exercise.__name__
    check_choice("The exercise", name, CHECKS)
    try:
        with seeded(0):
            CHECKS[name](exercise)
    except NotYet as mistake:
        raise NotYet(f"{name}: {mistake}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, NameError) and error.name == "____":
            raise NotYet(f"{frames[-1].name} still has a blank:\n    {frames[-1].line}") from None
        own = [frame for frame in frames if frame.name in (*CHECKS, "forward") and frame.line]
        place = f"at\n    {own[-1].line}\nwith" if own else "with"
        raise NotYet(f"{name} fails on a small example, {place} {type(error).__name__}: {error}") from None
    print(f"✓ {name} is right.")


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise NotYet(otherwise)


def _compare(
    yours: Any, right: Tensor, shape: str, mistakes: Mapping[str, Tensor] = {}, what: str = "the result"
) -> None:
    """`mistakes` maps a piece of advice to the result that calls for it."""

    def equals(other: Tensor) -> bool:
        return yours.shape == other.shape and torch.allclose(yours.float(), other.float(), atol=1e-4)

    _require(isinstance(yours, Tensor), f"{what} should be a tensor, not {type(yours).__name__}.")
    sizes = f"{tuple(right.shape)} in this example, but yours has the shape {tuple(yours.shape)}"
    _require(yours.shape == right.shape, f"{what} should be {shape}: {sizes}.")
    if equals(right):
        return _require(yours.requires_grad or not right.requires_grad, f"no gradient flows back through {what}.")
    for advice, result in mistakes.items():
        _require(not equals(result), advice)
    first, wanted = (each.detach().float().flatten() for each in (yours, right))
    _require(not torch.allclose(first, -wanted, atol=1e-4), f"{what} has the wrong sign.")
    place = (first - wanted).abs().argmax()
    raise NotYet(f"{what} has the right shape, but holds {first[place]:.3f} where {wanted[place]:.3f} is right.")


def _unit(*shape: int) -> Tensor:
    return normalize(torch.randn(*shape), dim=-1).requires_grad_()


def _class_embeddings(function: Callable[..., Any]) -> None:
    y = torch.arange(4 * S) % S
    x = torch.eye(S, 9)[y] + 0.01 * torch.randn(len(y), 9)
    W = torch.as_tensor(function(x, y, S))
    _require(W.any(), "the weights are still zero. They move only if `backward` has found the loss's gradient.")
    _require(((x @ W.T).argmax(dim=1) == y).all(), "the classifier has not learnt y. Minimise its cross-entropy.")


def _one_set(function: Callable[..., Any]) -> None:
    random, clumps = np.random.default_rng(0), np.arange(3 * K) // 3
    W = random.normal(size=(K, 40))[clumps] + random.normal(scale=1e-3, size=(3 * K, 40))
    groups = np.asarray(function(W, K, 10, random))
    _require(groups.shape == clumps.shape, f"it should give a meta-class for each of the {len(W)} rows of W.")
    _require(adjusted_rand_score(groups, clumps) == 1, f"it does not find {K} plain clumps among the rows of W.")
    W = random.normal(size=(30, 40))
    agreement = adjusted_rand_score(function(W, K, 2, random), function(W, K, 2, random))
    _require(agreement < 0.9, "two calls give the same set. Draw new columns with `random` each time.")
    W = random.normal(size=(200, 2))  # k-means on one column cuts that column into intervals
    groups = np.asarray(function(W, K, 1, random))
    cuts = min(np.count_nonzero(np.diff(groups[np.argsort(column)])) for column in W.T)
    _require(cuts == K - 1, "it clusters more than Q columns.")


def _score(function: Callable[..., Any]) -> None:
    z, t = _unit(B, M, D), _unit(M, K, D)
    _compare(function(z, t), (z[:, :, None] * t).sum(dim=3), "(B, M, K)")


def _embed(function: Callable[..., Any]) -> None:
    s, t = _unit(B, M, K), _unit(M, K, D)

    def mixed(weights: Tensor) -> Tensor:
        return (weights[..., None] * t).sum(dim=2).flatten(1)

    mistakes = {
        "multiply the scores by the sharpness before the softmax.": mixed(s.softmax(dim=2)),
        "the scores are multiplied by the sharpness, not divided.": mixed((s / 3).softmax(dim=2)),
        "the softmax runs over the M sets. It should run over the K meta-classes.": mixed((3 * s).softmax(dim=1)),
        "the softmax runs over the batch. It should run over the K meta-classes.": mixed((3 * s).softmax(dim=0)),
    }
    _compare(function(s, t, 3), losses.combinatorial_embedding(s, t, 3), "(B, M * D)", mistakes)


def _head(head_class: Callable[..., Any]) -> None:
    head, x = head_class(9, M, K, D), torch.randn(B, 9)
    z, s, _ = head(x)
    raw = head.linear(x).view(B, M, D)
    subvectors = normalize(raw, dim=2)
    mistakes = {
        "scale each subvector to unit length.": raw.flatten(1),
        "the whole of z has unit length. Each of its M subvectors should.": normalize(raw.flatten(1)),
        "normalise along the last axis: `normalize` takes dim=1 unless told.": normalize(raw).flatten(1),
    }
    _compare(z, subvectors.flatten(1), "(B, M * D)", mistakes, "z")

    def against(prototypes: Tensor) -> Tensor:
        return losses.prototype_scores(subvectors, prototypes)

    mistakes = {
        "scale each prototype to unit length.": against(head.prototypes),
        "normalise the prototypes along their last axis.": against(normalize(head.prototypes)),
    }
    _compare(s, against(normalize(head.prototypes, dim=2)), "(B, M, K)", mistakes, "s")


def _meta_loss(function: Callable[..., Any]) -> None:
    s, y, sets = _unit(L, M, K), torch.randint(S, (L,)), torch.randint(K, (M, S))
    targets = losses.meta_targets(y, sets, K)
    right = losses.meta_loss(s, targets, 0.5)
    mistakes = {
        "divide the scores by the temperature.": losses.meta_loss(s, targets, 1),
        "the scores are divided by the temperature, not multiplied.": losses.meta_loss(s, targets, 2),
        "take the mean over the M sets, not their sum.": M * right,
        "take the mean over images and sets, not their sum.": L * M * right,
        "`cross_entropy` takes the softmax itself.": cross_entropy((2 * s).softmax(2).transpose(1, 2), sets.T[y]),
    }
    _compare(function(s, y, sets, 0.5), right, "a single number", mistakes)


def _find_positives(function: Callable[..., Any]) -> None:
    pi = 2 * torch.randn(B, D)
    right, itself = losses.pseudo_positives(pi, L, 0.3), torch.eye(B, dtype=torch.bool)[L:]
    mistakes = {
        "these are dot products. For cosines, scale each row to unit length first.": (pi[L:] @ pi.T >= 0.3) | itself,
        "positives are the pairs at or above gamma, not below.": ~right | itself,
    }
    _compare(function(pi, L, 0.3), right, "(B - L, B)", mistakes)


def _similarity_loss(function: Callable[..., Any]) -> None:
    z, pi = 2 * _unit(B - L, D), 3 * _unit(B, D)
    positives = losses.pseudo_positives(pi, L, 0.1)
    right, logits = losses.similarity_loss(z, pi, positives, 3), 3 * normalize(z) @ normalize(pi).T

    def averaged(log_p: Tensor) -> Tensor:
        return -((log_p * positives).sum(dim=1) / positives.sum(dim=1)).mean()

    summed = -(logits.log_softmax(dim=1) * positives).sum(dim=1)
    mistakes = {
        "multiply the cosines by kappa.": losses.similarity_loss(z, pi, positives, 1),
        "these are dot products. For cosines, scale z and pi to unit length.": averaged((3 * z @ pi.T).log_softmax(1)),
        "the softmax should run along each row, over the whole batch.": averaged(logits.log_softmax(dim=0)),
        "take the logarithm of the softmax.": averaged(logits.softmax(dim=1)),
        "divide each image's sum by its number of positives.": summed.mean(),
        "average over each image's positives first, then over the images.": summed.sum() / positives.sum(),
        "take the mean over the images, not their sum.": (B - L) * right,
    }
    _compare(function(z, pi, positives, 3), right, "a single number", mistakes)


def _consistency_loss(function: Callable[..., Any]) -> None:
    prediction, other = ((2 * torch.randn(B, D)).requires_grad_() for _ in range(2))
    yours, right = function(prediction, other), losses.consistency_loss(prediction, other)
    mistakes = {
        "take the mean over the images, not their sum.": B * right,
        "these are dot products, not cosines.": -(prediction * other).sum(dim=1).mean(),
    }
    _compare(yours, right, "a single number", mistakes)
    yours.backward()
    _require(other.grad is None, "a gradient flows into the other view. Stop it with `detach`.")


def _train(function: Callable[..., Any]) -> None:
    recording = record_library(torch.randn(4 * S, 9), torch.arange(4 * S) % S, torch.randn(30, 9), bits=6, steps=3)

    def after(count: int, length: int = 3) -> Any:
        network = recording.untrained()
        function(network, recording.batches[:count], recording.sets, length)
        return network

    first = after(1)
    _require(abs(recording.gap(first, 1) - 1) > 1e-3, "no weight moves. A step needs gradients, and then an update.")
    _require(recording.gap(first, 1, "backbone") < 0.01, "the first step is not the library's. Is the loss the sum?")
    _require(recording.gap(first, 1, "prototypes") < 0.01, "the prototypes need ten times the learning rate.")
    if recording.gap(third := after(3), 3) > 0.01:
        decays = not all(map(torch.equal, third.parameters(), after(3, length=300).parameters()))
        _require(decays, "the first step is right, but the learning rate never decays.")
        raise NotYet("the first step is right, but not the next. Clear the old gradients, and decay the rate last.")


CHECKS = {
    "class_embeddings": _class_embeddings,
    "one_set": _one_set,
    "score": _score,
    "embed": _embed,
    "Head": _head,
    "meta_loss": _meta_loss,
    "find_positives": _find_positives,
    "similarity_loss": _similarity_loss,
    "consistency_loss": _consistency_loss,
    "train": _train,
}
