"""Composite quantisation (Zhang, Du and Wang, ICML 2014): a vector is stored as a sum of M codewords.

A query's squared distance to that sum is one term a codeword, plus the products between the codewords. Encoding looks
for sums whose products cancel, so that a table of M x K numbers ranks by distance.
"""

import numpy as np
import torch
from torch import Tensor

from combemb_lib.discovery.kmeans import group_sums, nearest_centre

PASSES = 5  # of k-means; more would learn the training rows by heart
BEAM = 4  # partial sums kept while encoding
CROSS_WEIGHT = 12.0  # of the squared products between codewords, beside the squared error
_CHUNK = 256


def code_shape(bits: int) -> tuple[int, int]:
    """The number of codebooks M and their size K. Small codebooks code badly, so a few bits may stay unused."""
    subcode_bits = min(range(min(bits, 8), min(bits, 5) - 1, -1), key=lambda size: bits % size)
    return int(bits) // subcode_bits, 2**subcode_bits


def learn_codebooks(vectors: np.ndarray, n_codebooks: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """(M, K, d): k-means on the vectors, and then again on what each codebook leaves over.

    Later codebooks start from the means of random groups. Starting from single rows, they would stay on those rows.
    """
    residuals, codebooks = vectors.copy(), []
    groups = nearest_centre(vectors, vectors[rng.permutation(len(vectors))[:size]])
    for _ in range(n_codebooks):
        for _ in range(PASSES):
            sums, sizes = group_sums(residuals, groups, size)
            codebook = sums / np.maximum(sizes, 1)[:, None]
            groups = nearest_centre(residuals, codebook)
        codebooks.append(codebook)
        residuals -= codebook[groups]
        groups = rng.integers(size, size=len(vectors))
    return np.stack(codebooks)


def quantise(vectors: np.ndarray, codebooks: np.ndarray, n_compared: int) -> np.ndarray:
    """(N, M) uint8, by beam search. Products must cancel in the first `n_compared` columns, where distance counts."""
    books = torch.tensor(codebooks)
    codes = np.empty((len(vectors), len(books)), np.uint8)
    for start in range(0, len(vectors), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        codes[chunk] = _beam_search(torch.tensor(vectors[chunk]), books, n_compared)
    return codes


def _beam_search(vectors: Tensor, codebooks: Tensor, n_compared: int) -> Tensor:
    (n_codebooks, size, width), each = codebooks.shape, torch.arange(len(vectors))[:, None]
    compared, rest = slice(n_compared), slice(n_compared, None)
    sums, codes = torch.zeros(len(vectors), 1, width), torch.zeros(len(vectors), 1, 0, dtype=torch.long)
    errors = crosses = torch.zeros(len(vectors), 1)
    for place, codebook in enumerate(codebooks):  # candidates are (N, beam, K)
        products = sums[..., compared] @ (2 * codebook[:, compared].T)
        new_errors = sums[..., rest] @ (2 * codebook[:, rest].T)
        new_errors += products
        new_errors += errors[..., None]
        new_errors += torch.addmm(codebook.square().sum(1), vectors, codebook.T, alpha=-2)[:, None]
        new_crosses = products.add_(crosses[..., None])
        weight = CROSS_WEIGHT / 2 ** (n_codebooks - 1 - place)  # later codewords can still cancel early products
        costs = torch.addcmul(new_errors, new_crosses, new_crosses, value=weight).flatten(1)
        best = costs.topk(min(BEAM, costs.shape[1]), largest=False).indices
        parents, subcodes = best // size, best % size
        errors, crosses = new_errors[each, parents, subcodes], new_crosses[each, parents, subcodes]
        sums = sums[each, parents] + codebook[subcodes]
        codes = torch.cat([codes[each, parents], subcodes[..., None]], dim=2)
    return codes[:, 0]
