"""Scores and progress bars, as people read them."""

import threading

from tqdm import tqdm


class Bar(tqdm):
    """tqdm's own lock is one of `multiprocessing`'s, which starts a process that outlives ours."""

    _lock = threading.RLock()


def score_text(score: float, decimals: int = 2) -> str:
    """To fixed decimals, as scripts expect, unless those would hide a small score."""
    return f"{score:.3g}" if 0 < abs(score) < 10 ** (1 - decimals) else f"{score:.{decimals}f}"


def spread_text(mean: float, spread: float) -> str:
    if abs(mean) >= 0.1 > spread:
        spread = round(spread, 2)
    return f"{score_text(mean)} +/- {score_text(spread)}"
