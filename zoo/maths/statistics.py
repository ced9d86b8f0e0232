"""Summaries of scores over seeds. Agarwal et al. (2021) argue for the IQM and the bootstrap."""

import warnings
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
    wins = stats.mannwhitneyu(scores, baseline, method="asymptotic").statistic
    return float(wins / (len(scores) * len(baseline)))


def mean_interval(scores: Scores, confidence: float = 0.95) -> tuple[float, float]:
    """Student's interval, which unlike the bootstrap is not too narrow on a few seeds."""
    return difference_interval(scores, [0, 0], confidence)


def difference_interval(scores: Scores, baseline: Scores, confidence: float) -> tuple[float, float]:
    """Welch's interval for the difference of two means."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # on equal scores
        test = stats.ttest_ind(scores, baseline, equal_var=False)
        low, high = test.confidence_interval(confidence)
    difference = float(np.mean(scores) - np.mean(baseline))
    return (difference, difference) if np.isnan(low) else (float(low), float(high))
