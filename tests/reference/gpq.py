"""GPQ's objective, one row and one piece at a time."""

import torch


def gpq_terms(pieces, unlabelled_pieces, labels, raw_prototypes, raw_codewords, alpha=20.0, scale=16.0):
    """L_pq, L_cls and L_ent. Pieces are (B, M, D) and of unit length, labels (B, S) 0/1, the raw tables (*, M, D)."""
    n_pieces = pieces.shape[1]
    prototypes = raw_prototypes / raw_prototypes.norm(dim=2, keepdim=True)

    def blend(vector, options):
        mixed = torch.softmax(alpha * options @ vector, 0) @ options
        return mixed / mixed.norm()

    def logits(row):
        return scale / n_pieces * sum(prototypes[:, m] @ row[m] for m in range(n_pieces))

    codewords = [torch.stack([blend(z[m], prototypes[:, m]) for z in raw_codewords]) for m in range(n_pieces)]
    quantised = torch.stack([torch.cat([blend(row[m], codewords[m]) for m in range(n_pieces)]) for row in pieces])
    quantisation = classification = entropy = 0
    for row, label in zip(pieces, labels, strict=True):
        shared = labels @ label
        quantisation -= shared / shared.sum() @ torch.log_softmax(quantised @ row.flatten(), 0) / len(pieces)
        classification -= label / label.sum() @ torch.log_softmax(logits(row), 0) / len(pieces)
    for row in unlabelled_pieces:
        chances = torch.softmax(logits(row), 0)
        entropy += chances @ torch.log(chances + 1e-5) / len(unlabelled_pieces)
    return quantisation, classification, entropy
