"""Evaluation and search."""

import os
import tracemalloc
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from combemb_lib.retrieval import Index, evaluate_codes
from tests.reference.retrieval import GivenCodes, argsort_map
from tests.speed.bench import agree, alone, split_of, timed, versus


def evaluation(bench):
    """Tie-aware mAP with both curves, 9,000 queries against 30,000 codes."""
    inputs, labels = bench.features(bench.size(60_000, 2000))
    split = split_of(labels)
    queries, database = split.query, split.unlabelled
    for method, bits in [("combemb", 24), ("combemb", 48), ("combemb+", 48)]:
        model = bench.trained(method, bits)
        tables, codes = model.score_tables(inputs[queries]), model.encode(inputs[database])
        problem = tables, codes, labels[queries], labels[database]
        seconds, ours = timed(evaluate_codes, *problem, repeats=3)
        with patch.dict(os.environ, NUMBA_NUM_THREADS="1"), threadpool_limits(1):
            one_thread = timed(evaluate_codes, *problem)[0]
        tracemalloc.start()
        evaluate_codes(*problem)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        baseline_seconds, theirs = timed(argsort_map, *problem)
        check = agree("mAP", ours.map, theirs, 0.01)  # the baseline's order of ties is arbitrary
        case = f"mAP, {len(queries):,} × {len(database):,}, {_describe(model, codes)}"
        check += f"; {one_thread:.2f} s on one thread; peak {peak / 1e6:.0f} MB"
        yield versus(case, seconds, "NumPy argsort a query", baseline_seconds, 10, check)


def search(bench):
    """Exact top-100 search of a million 48-bit codes. Times are for one query, from its score table."""
    count, rng = bench.size(1_000_000, 10_000), np.random.default_rng(0)
    models = [bench.trained(method, 48) for method in ("combemb", "combemb+")]
    chunks = (bench.features(count // 10, seed)[0] for seed in range(1, 11))
    encoded = [[model.encode(chunk) for model in models] for chunk in chunks]
    queries = bench.features(256, seed=11)[0]
    cases = [
        (model.score_tables(queries), np.concatenate(parts))
        for model, parts in zip(models, zip(*encoded, strict=True), strict=True)
    ]
    for model, case in zip(models, cases, strict=True):  # FastScan cannot read bytes, so it always gets CombEmb's codes
        yield from _search(_describe(model, case[1]), *case, for_fast_scan=cases[0], fast_scan_speed_up=1)
    uniform = rng.normal(size=(256, 24, 4)).astype(np.float32), rng.integers(4, size=(count, 24), dtype=np.uint8)
    yield from _search("uniform 48-bit codes", *uniform, for_fast_scan=uniform, fast_scan_speed_up=None)


def growth(bench):
    """One `add` and then a top-100 search, in an index of a million uniform 48-bit codes with paths."""
    count, n_added, rng = bench.size(1_000_000, 10_000), bench.size(5000, 20), np.random.default_rng(0)
    codes = rng.integers(4, size=(count + n_added, 24), dtype=np.uint8)
    tables = rng.normal(size=(n_added, 1, 24, 4)).astype(np.float32)
    index = Index(GivenCodes(4), codes[:count], paths=(f"{row}.jpg" for row in range(count)))
    index.search(tables[:32, 0], 100)  # sorts the codes, and loads the compiled loop

    def add_and_search(table):
        index.add(codes[len(index)][None], "new.jpg")
        return index.search(table, 100)[1]

    times, found = zip(*(timed(add_and_search, table) for table in tables), strict=True)
    check = agree("results", found[-1], Index(GivenCodes(4), codes).search(tables[-1], 100)[1], 0)
    check += f"; mean of {n_added:,}, the slowest {1e3 * max(times):.0f} ms"
    seconds = float(np.mean(times))
    yield alone(f"One add and a search, {count:,} codes", seconds, target="10 ms", met=seconds <= 0.01, check=check)


def _search(codes_name, tables, codes, for_fast_scan, fast_scan_speed_up):
    import faiss

    index, flat = Index(GivenCodes(tables.shape[2]), codes), tables.reshape(len(tables), -1)
    index.search(tables, 100)  # sorts the codes, and loads the compiled loop
    exact, fast_scan = index.to_faiss(), _fast_scan(faiss, for_fast_scan[1])
    for manner, size in [("in a batch", len(tables)), ("singly", 1)]:

        def per_query(searcher, queries, size=size):
            batches = np.split(queries, len(queries) // size)
            seconds, found = timed(lambda: [searcher.search(batch, 100) for batch in batches], repeats=3)
            return seconds / len(queries), *map(np.concatenate, zip(*found, strict=True))

        case = f"Top 100 of {len(codes):,} {manner}, {codes_name}"
        (seconds, scores, _), (exact_seconds, exact_scores, _) = per_query(index, tables), per_query(exact, flat)
        check = agree("scores", scores, exact_scores, 1e-4)
        yield versus(case, seconds, "Faiss IndexPQ", exact_seconds, 2, check)
        if size > 1:
            fast_seconds, _, rows = per_query(fast_scan, for_fast_scan[0].reshape(len(tables), -1))
            check = "approximate, and on CombEmb's codes of that length"
            if for_fast_scan[1] is codes:
                true_scores = np.take_along_axis(tables, codes[rows].swapaxes(1, 2), axis=2).sum(axis=1)
                check = f"approximate: {np.mean(true_scores >= scores[:, -1:] - 1e-4):.0%} of its results are right"
            yield versus(case, seconds, "Faiss IndexPQFastScan", fast_seconds, fast_scan_speed_up, check)


def _fast_scan(faiss, codes):
    """Faiss's approximate scan, which needs 4-bit sub-quantisers: two subcodes each."""
    n_pairs, subcodes = codes.shape[1] // 2, np.arange(16)[:, None] // [1, 4] % 4
    index = faiss.IndexPQ(8 * n_pairs, n_pairs, 4, faiss.METRIC_INNER_PRODUCT)
    faiss.copy_array_to_vector(np.tile(np.eye(4, dtype=np.float32)[subcodes].ravel(), n_pairs), index.pq.centroids)
    index.is_trained = True
    index.add_sa_codes(Index(GivenCodes(4), codes).codes)
    fast_scan = faiss.IndexPQFastScan(index)
    fast_scan.referenced_objects = [index]
    return fast_scan


def _describe(model, codes):
    distinct = len(np.unique(np.ascontiguousarray(codes).view(f"V{codes.shape[1]}")))
    return f"{type(model).__name__} {model.bits} bits ({distinct:,} distinct)"
