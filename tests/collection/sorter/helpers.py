import numpy as np


def blobs(sizes, seed=0, spread=0.6, width=24):
    """Features and classes. The centres depend on the width alone, so another seed gives later rows."""
    centres = np.random.default_rng(0).normal(size=(40, width))
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return centres[truth] + spread * np.random.default_rng(seed + 1).normal(size=(len(truth), width)), truth


def first_of(truth, classes, count=5):
    y = np.full(len(truth), -1)
    for name in classes:
        y[np.flatnonzero(truth == name)[:count]] = name
    return y


def answer_page(sorter, truth, size=24):
    """Name the next page after its commonest class, and return it."""
    rows, _ = page = sorter.next_page(size)
    name = np.bincount(truth[rows]).argmax()
    sorter.answer(name, yes=rows[truth[rows] == name], no=rows[truth[rows] != name])
    return page
