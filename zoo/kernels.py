"""How kernels are compiled and spread over the cores.

Kernels release the GIL and run on an ordinary thread pool. Numba's `parallel=True` would spin-wait
between calls, on the very cores that the env workers need next.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

# Waking a thread costs about as much as this many inner-loop iterations.
_MIN_WORK_PER_THREAD = 150_000

_n_threads: int | None = None
_this_thread = threading.local()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use and keep the machine code on disk, if a folder takes it."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install, and no cache folder of the user's
        compiled.enable_caching()
    return compiled


def set_num_threads(n_threads: int) -> None:
    """Set how many threads the engine may use. Results do not depend on it."""
    global _n_threads
    _n_threads = max(1, n_threads)
    _pool.cache_clear()


def get_num_threads() -> int:
    return _n_threads or _available_cores()


@cache
def _available_cores() -> int:
    """A container may see all of its host's cores, and have a quota for only a few."""
    from joblib import cpu_count  # slow to import, and workers never ask

    return int(min(cpu_count(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(get_num_threads(), thread_name_prefix="trees")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _native_libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """NumPy's own threads would spin-wait too, and make sums depend on the number of cores."""
    return _native_libraries().limit(limits=1, user_api="blas")


def run_sliced(function: Callable[..., None], n_items: int, work_per_item: int, *args: Any) -> None:
    """Call `function(start, stop, *args)` on slices that cover `range(n_items)`."""
    n_threads = get_num_threads() // (1 if getattr(_this_thread, "alone", lambda: True)() else 2)
    n_slices = min(n_threads, n_items, n_items * work_per_item // _MIN_WORK_PER_THREAD)
    if n_slices <= 1:
        function(0, n_items, *args)
        return
    bounds = [n_items * i // n_slices for i in range(n_slices + 1)]
    others = [_pool().submit(function, *bounds[i : i + 2], *args) for i in range(1, n_slices)]
    function(0, bounds[1], *args)
    for future in others:
        future.result()


def run_both(first: Callable[[], None], second: Callable[[], None], work: int) -> None:
    """Run two independent jobs, side by side if there are threads and `work` enough for it.

    One job's serial stretches then overlap with the other's kernels.
    """
    if get_num_threads() == 1 or work < _MIN_WORK_PER_THREAD:
        first()
        second()
        return
    finished = threading.Event()
    other = _pool().submit(_sharing_the_threads, second, finished)
    try:
        _sharing_the_threads(first, finished)
    finally:
        other.result()


def _sharing_the_threads(job: Callable[[], None], either_finished: threading.Event) -> None:
    _this_thread.alone = either_finished.is_set
    try:
        job()
    finally:
        del _this_thread.alone
        either_finished.set()
