from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from combemb_lib.plus import quantiser
from combemb_lib.plus.quantiser import CROSS_WEIGHT, code_shape, learn_codebooks, quantise


def sums(codebooks, codes):
    return codebooks[np.arange(len(codebooks)), codes].sum(-2)


def crosses(codebooks, codes):
    lengths = np.square(codebooks).sum(2, keepdims=True)
    return np.square(sums(codebooks, codes)).sum(-1) - sums(lengths, codes)[..., 0]


@given(st.integers(1, 1024))
def test_a_code_fills_nearly_all_of_its_bits_and_never_more(bits):
    n_codebooks, size = code_shape(bits)
    assert bits - 4 <= n_codebooks * np.log2(size) <= bits and size <= 256
    assert size == 256 or bits % 8


@given(st.integers(0, 1000), st.integers(1, 3))
def test_a_beam_that_holds_every_partial_code_finds_the_best_of_all(seed, n_codebooks):
    rng = np.random.default_rng(seed)
    codebooks, vectors = rng.standard_normal((n_codebooks, 2, 5), np.float32), rng.standard_normal((6, 5), np.float32)

    def cost(vectors, codes):
        errors = np.square(vectors - sums(codebooks, codes)).sum(-1)
        return errors + CROSS_WEIGHT * crosses(codebooks[..., :3], codes) ** 2

    every_code = np.array(list(product(range(2), repeat=n_codebooks)))
    found = cost(vectors, quantise(vectors, codebooks, n_compared=3))
    np.testing.assert_allclose(found, cost(vectors[:, None], every_code).min(1), rtol=1e-3)


def test_each_codebook_lowers_the_error_and_their_products_cancel(monkeypatch):
    rng = np.random.default_rng(0)
    known, later = rng.standard_normal((2, 3000, 16), np.float32) / 4
    codebooks = learn_codebooks(known, 4, 32, rng)
    errors = [np.square(later - sums(codebooks[:m], quantise(later, codebooks[:m], 16))).mean() for m in range(1, 5)]
    assert (np.diff(errors) < 0).all()
    cancelled = crosses(codebooks, quantise(later, codebooks, 16)).std()
    monkeypatch.setattr(quantiser, "CROSS_WEIGHT", 0)
    assert cancelled < crosses(codebooks, quantise(later, codebooks, 16)).std() / 2
