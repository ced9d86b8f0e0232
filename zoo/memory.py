"""Refusing work that cannot fit in memory, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

from zoo.errors import ZooError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_limit() -> int:
    """The machine's memory, or less if a container or `ulimit -v` says so."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):  # no such file, or "max"
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))


def check_fits(n_bytes: float, what: str, remedy: str) -> None:
    if n_bytes > (limit := memory_limit()):
        raise ZooError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, and there is "
            f"{limit / 1e9:,.1f} GB; {remedy}"
        )
