"""Run a plain Python loop at native speed, and on every core, once a job is large enough to repay it."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

SMALL_JOB = 200_000  # inner steps that Python finishes sooner than Numba loads
_compiled: dict[Callable, Callable] = {}
_steps_so_far: Counter[Callable] = Counter()


def compiled(loop: Callable, steps: int) -> Callable:
    """`loop` compiled by Numba (cached on disk), or as it is while all its jobs together are still small."""
    _steps_so_far[loop] += steps
    if loop not in _compiled and _steps_so_far[loop] > SMALL_JOB:
        import numba

        _compiled[loop] = numba.njit(nogil=True, error_model="numpy")(loop)
        with suppress(RuntimeError):  # with no writable folder, each process compiles it again
            _compiled[loop].enable_caching()  # type: ignore[attr-defined]
    return _compiled.get(loop, loop)


def map_on_threads[T](function: Callable[[Any], T], jobs: Sequence) -> list[T]:
    """`map` on `$NUMBA_NUM_THREADS` threads; by default one a core, up to eight."""
    threads = min(len(jobs), _thread_count())
    if threads <= 1:
        return [function(job) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, jobs))


def _thread_count() -> int:
    return int(os.environ.get("NUMBA_NUM_THREADS") or min(os.cpu_count() or 1, 8))
