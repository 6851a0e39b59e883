"""CombEmb's equations as plain loops over NumPy vectors."""

import numpy as np
from scipy.special import log_softmax, softmax


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def embedding(pieces, prototypes, sharpness):
    """One row's pi, from (M, D) pieces and (M, K, D) prototypes."""
    return np.concatenate([softmax(sharpness * (t @ z)) @ t for z, t in zip(pieces, prototypes, strict=True)])


def meta_loss(pieces, prototypes, sets, label_lists, temperature):
    terms = []
    for row, labels in zip(pieces, label_lists, strict=True):
        for z, t, groups in zip(row, prototypes, sets, strict=True):
            terms.append(-np.mean([log_softmax(t @ z / temperature)[groups[label]] for label in labels]))
    return np.mean(terms)


def similarity_loss(anchors, compared, embeddings, n_labelled, threshold, scale):
    """Positives come from `compared`; the softmax runs over the whole batch."""
    terms = []
    for i in range(n_labelled, len(anchors)):
        log_shares = log_softmax([scale * cosine(anchors[i], other) for other in embeddings])
        positives = [j for j in range(len(anchors)) if j == i or cosine(compared[i], compared[j]) >= threshold]
        terms.append(-np.mean(log_shares[positives]))
    return np.mean(terms) if terms else 0.0


def consistency_loss(predictions, other_views):
    return -np.mean([cosine(a, b) for a, b in zip(predictions, other_views, strict=True)])
