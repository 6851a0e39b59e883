"""How many classes are there? The choice among a search's stages, which run from too many groups to too few.

GCD's estimator keeps the count at which k-means is most accurate on the labelled rows, which says little when few
classes are named. Here the silhouette proposes, and the named classes show how fine a class can be.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import xlogy

from combemb_lib.discovery.kmeans import Stage

GIVE_UP = 0.85  # of the best silhouette so far: below it, no better one is expected
SMALLEST_LEAD = 0.15  # below it, groups are slices of one cloud
PROOF = 0.05  # of further evidence from the labels, which makes a class even of such a slice
LOOK_ALIKE_LEAD = 0.5  # of the named classes' lead: full-sized groups that stand this far apart are classes
EVIDENCE_WEIGHT, CHANCE_EVIDENCE = 1.5, 4.0
LABELS_A_CLASS = (7, 30)  # with fewer, new groups can simply avoid the labels, so their absence is no evidence


def choose_stage(stages: Iterable[Stage]) -> Stage:
    """The stage of most merit, or a finer one whose new groups are all much like the named classes."""
    tried = while_promising(stages)
    credible = [stage for stage in tried if _is_credible(stage) and len(stage.centres) > 1] or tried[-1:]
    clearest = max(credible, key=lambda stage: stage.silhouette)
    named = np.flatnonzero(clearest.won[: clearest.n_seen])
    named_lead = np.median(clearest.lead[named]) if len(named) else np.inf
    full_size = np.quantile(clearest.won[named], 0.75) if len(named) else 1
    trust = len(named) / (len(named) + 20)

    def stands_apart(stage: Stage) -> bool:
        """Less is asked where all classes are blurred, as the silhouette shows and, if many, the named classes do."""
        asked = (1 - trust) * min(0.42 * stage.silhouette, SMALLEST_LEAD) + trust * min(named_lead, SMALLEST_LEAD)
        return bool(_weakest(stage, stage.lead) >= min(asked, named_lead))

    def is_like_named(stage: Stage) -> bool:
        standing = _weakest(stage, stage.lead * np.minimum(stage.won / full_size, 1))
        return stands_apart(stage) and standing >= LOOK_ALIKE_LEAD * named_lead

    apart = list(filter(stands_apart, credible)) or credible[-1:]
    needed = max(map(_evidence, apart)) + PROOF
    best = max(apart + [stage for stage in credible if _evidence(stage) > needed], key=_merit)
    return next(stage for stage in credible if stage is best or is_like_named(stage))


def while_promising(stages: Iterable[Stage]) -> list[Stage]:
    """The stages until the silhouette has clearly passed its peak."""
    kept, peak = [], 0.0
    for stage in stages:
        if peak and stage.silhouette < GIVE_UP * peak:
            break
        kept.append(stage)
        peak = max(peak, stage.silhouette * _is_credible(stage))
    return kept


def _is_credible(stage: Stage) -> bool:
    """Whether the labels allow it: hardly any of its free centres may hold a part of a seen class."""
    return bool((~stage.is_new).sum() <= len(stage.is_new) // 10)


def _weakest(stage: Stage, values: np.ndarray) -> float:
    """The mean of the lowest tenth of the new groups' `values`."""
    lowest = np.sort(values[stage.n_seen :])[: max(1, len(stage.is_new) // 10)]
    return float(lowest.mean()) if len(lowest) else np.inf


def _merit(stage: Stage) -> float:
    """The silhouette, with a prior on the count that favours fewer of a few groups and more of many.

    Among few classes, a class with several looks would shatter. Among many, the silhouette hardly notices small ones.
    """
    count = len(stage.centres)
    prior = 0.27 * np.log(count + 300) - 0.027 * np.log(min(count, 30))
    return stage.silhouette + prior + EVIDENCE_WEIGHT * _evidence(stage)


def _evidence(stage: Stage) -> float:
    """The share of the doubt about which rows are labelled that knowing the new groups removes, beyond chance.

    The silhouette alone would merge a novel class into a seen one that is close to it, such as dog into cat.
    """
    counts = np.stack([stage.labelled_won, stage.won])
    everywhere, in_new = counts.sum(1), counts[:, stage.n_seen :] @ stage.is_new
    elsewhere = everywhere - in_new
    explained = _surprise(everywhere) - _surprise(in_new) - _surprise(elsewhere)
    by_chance = CHANCE_EVIDENCE * stage.is_new.sum() * elsewhere[1] / everywhere[1]  # from gaps among the labels
    trust = np.interp(everywhere[0] / max(stage.n_seen, 1), LABELS_A_CLASS, (0, 1))
    return trust * max(explained - by_chance, 0) / max(_surprise(everywhere), 1)


def _surprise(counts: np.ndarray) -> float:
    """The nats that it takes to say which rows are labelled, given the (2,) numbers of labelled and unlabelled ones."""
    return float(-xlogy(counts, counts / max(counts.sum(), 1)).sum())
