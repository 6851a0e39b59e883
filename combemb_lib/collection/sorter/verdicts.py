"""From probabilities to one suggestion for each row."""

from typing import NamedTuple

import numpy as np

from combemb_lib.collection.sorter.beliefs import Beliefs, in_chunks, likeliest_class
from combemb_lib.collection.sorter.space import NEIGHBOURS, Neighbourhoods, cosines
from combemb_lib.discovery.neighbours import nearest_neighbours

# Shares of a row's neighbours.
NEW_COMPANY = 0.3  # with fewer new ones, an odd row is more often a poor picture than a new class
REJECTED_COMPANY = 0.25  # with more rejected ones, it is a part of their group


class Verdicts(NamedTuple):
    names: np.ndarray  # -1 for something new
    confidence: np.ndarray  # the chance that this is right


def judge_collection(beliefs: Beliefs) -> Verdicts:
    decisions = beliefs.decisions
    names, confidence = np.where(decisions.is_kept, decisions.y, -1), decisions.is_kept.astype(np.float32)
    novelty = np.zeros(len(names), np.float32)
    for rows in in_chunks(decisions.unconfirmed):
        chances = beliefs.of_rows(rows)
        (classes, confidence[rows]), novelty[rows] = likeliest_class(chances), chances[:, -1]
        names[rows] = decisions.column_names[classes]
    names[(novelty > 0.5) & (beliefs.collection.links @ novelty > NEW_COMPANY) & ~in_rejected_group(beliefs)] = -1
    verdicts = Verdicts(names, np.where(names < 0, novelty, confidence))
    for array in verdicts:
        array.setflags(write=False)
    return verdicts


def judge_later(beliefs: Beliefs, points: np.ndarray) -> Verdicts:
    collection, columns, confidence = beliefs.collection.points, [], []
    for chunk in in_chunks(points):
        neighbours = nearest_neighbours(chunk, collection, NEIGHBOURS)
        later = Neighbourhoods.among(collection, chunk, neighbours, cosines(chunk, collection, neighbours))
        chances = beliefs.of_later(later)
        columns.append(chances.argmax(1))
        confidence.append(chances.max(1))
    return Verdicts(beliefs.decisions.column_names[np.concatenate(columns)], np.concatenate(confidence))


def in_rejected_group(beliefs: Beliefs) -> np.ndarray:
    """(N,) the rejected rows and those in their midst, since the reviewer may have seen only a page of the group."""
    is_rejected = np.bincount(beliefs.decisions.rejected, minlength=len(beliefs.decisions.y)) > 0
    return is_rejected | (beliefs.collection.links @ is_rejected.astype(np.float32) > REJECTED_COMPANY)
