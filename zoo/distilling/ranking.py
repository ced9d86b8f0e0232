"""Ranking players that have played some seeds in common, and others not."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd


def best_first(records: Sequence[Mapping[int, float]]) -> list[int]:
    """By skill, less its standard error. A score is taken as a player's skill plus a seed's luck.

    :param records: Each player's scores by seed.
    """
    table = pd.DataFrame(records).to_numpy()
    counts, players = (np.isfinite(table).sum(axis=axis) for axis in (1, 0))
    skills = np.nanmean(table, axis=1)
    variance = np.nanvar(table - skills[:, None]) + 1e-300
    common, shared = table[:, players == len(table)], 0.01  # the part of it that is the seed's
    if min(common.shape) > 1:
        own = (common - common.mean(axis=1, keepdims=True)).var(axis=0, ddof=1).mean()
        shared = np.clip(1 - own / variance, 0.01, 0.99)
    for _ in range(50):
        luck = np.nansum(table - skills[:, None], axis=0) / (players + 1 / shared - 1)
        skills = np.nanmean(table - luck, axis=1)
    merits = skills - np.sqrt((1 - shared) * variance / counts)
    return list(np.lexsort((-counts, -merits)).tolist())
