"""Summaries of scores over seeds. Agarwal et al. (2021) argue for the IQM and the bootstrap."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

Scores = Sequence[float] | np.ndarray
_RESAMPLES = 2000


def interquartile_mean(scores: Scores) -> float:
    return float(stats.trim_mean(scores, 0.25))


def bootstrap_interval(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """The 95% percentile interval of the mean along the first axis. NaN for a single seed."""
    scores = np.asarray(scores, float)
    if len(scores) < 2:
        return scores[0] * np.nan, scores[0] * np.nan
    result = stats.bootstrap(
        (scores,), np.mean, n_resamples=_RESAMPLES, batch=200, method="percentile", rng=0
    )
    return result.confidence_interval.low, result.confidence_interval.high


def probability_of_improvement(scores: Scores, baseline: Scores) -> float:
    """The chance that a run beats a run of the baseline, with ties counted as half."""
    return float((np.sign(np.subtract.outer(scores, baseline)).mean() + 1) / 2)


def mean_interval(scores: Scores) -> tuple[float, float]:
    """Student's 95% interval, which unlike the bootstrap is not too narrow on a few seeds."""
    margin = stats.t.ppf(0.975, len(scores) - 1) * np.std(scores, ddof=1) / np.sqrt(len(scores))
    return float(np.mean(scores) - margin), float(np.mean(scores) + margin)


def difference_interval(scores: Scores, baseline: Scores, confidence: float) -> tuple[float, float]:
    """Welch's interval for the difference of two means."""
    errors = np.array([np.var(each, ddof=1) / len(each) for each in (scores, baseline)])
    difference, margin = float(np.mean(scores) - np.mean(baseline)), 0.0
    if errors.any():
        freedom = errors.sum() ** 2 / (errors**2 / [len(scores) - 1, len(baseline) - 1]).sum()
        margin = float(stats.t.ppf((1 + confidence) / 2, freedom) * np.sqrt(errors.sum()))
    return difference - margin, difference + margin
