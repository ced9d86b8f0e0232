"""Weighting and refitting samples of a policy's weights.

Returns are (n_starts, n_samples): the samples of one start faced the same episode, so they are only
compared with each other.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

_LEAST_TEMPERATURE = 1e-3  # in standard deviations of the returns
_MOST_SEPARATION = 100.0


def power_weights(returns: np.ndarray, sharpness: float, cutoff: float) -> np.ndarray:
    """`exp(sharpness * (R - max R) / (max R - min R))`, and 0 where that is below `cutoff`.

    A start whose returns are all equal says nothing, and gets no weight.
    """
    spread = np.ptp(returns, axis=-1, keepdims=True)
    shortfall = (returns.max(axis=-1, keepdims=True) - returns) / np.where(spread > 0, spread, 1)
    weights = np.exp(-sharpness * shortfall)
    return np.where((weights >= cutoff) & (spread > 0), weights, 0.0)


def weighted_covariance(deviations: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray((deviations.T * weights) @ deviations / weights.sum())


def with_eigenvalue_floor(covariance: np.ndarray, least: float) -> np.ndarray:
    """Keep some spread in every direction. A floor on the diagonal would not restore the rank."""
    values, vectors = np.linalg.eigh(covariance)
    floored = np.maximum(values, max(least, 1e-10 * values.max(), 1e-24))
    return np.asarray((vectors * floored) @ vectors.T)


class HierarchicalWeights(NamedTuple):
    weights: np.ndarray  # (n_starts, n_samples, n_options), summing to 1
    eta: float
    xi: float


def hireps_weights(
    returns: np.ndarray, log_responsibilities: np.ndarray, kl_bound: float, entropy_bound: float
) -> HierarchicalWeights:
    """`p ~ q^(1 + xi / eta) exp((R - baseline) / eta)` at the minimum of HiREPS's dual.

        g = kl_bound eta + entropy_bound xi
            + eta mean_starts log mean_samples sum_options q^(1 + xi / eta) exp(R / eta)

    That is the dual of Daniel, Neumann and Peters (2012) with an indicator of each start as the
    context features, for which the baseline has a closed form. One option gives REPS.
    """
    n_starts, n_samples = returns.shape
    centred = returns - returns.mean(axis=1, keepdims=True)
    scale = float(centred.std()) or 1.0
    scaled, log_q = centred[:, :, None] / scale, np.maximum(log_responsibilities, -700)

    def log_weights(eta: float, xi: float) -> tuple[np.ndarray, np.ndarray]:
        raw = log_q + (scaled + xi * log_q) / eta
        totals = logsumexp(raw, axis=(1, 2), keepdims=True)
        return raw - totals - np.log(n_starts), totals - np.log(n_samples)

    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        eta, xi = multipliers
        log_p, log_means = log_weights(eta, xi)
        p = np.exp(log_p)
        divergence = (p * (log_p + np.log(returns.size) - log_q)).sum()
        gradient = np.array([kl_bound - divergence, entropy_bound + (p * log_q).sum()])
        return kl_bound * eta + entropy_bound * xi + eta * log_means.mean(), gradient

    bounds = [(_LEAST_TEMPERATURE, None), (0, _MOST_SEPARATION)]
    eta, xi = minimize(dual, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x
    return HierarchicalWeights(np.exp(log_weights(eta, xi)[0]), eta * scale, xi * scale)


def fit_softmax(
    contexts: np.ndarray, weights: np.ndarray, current: np.ndarray, ridge: float
) -> np.ndarray:
    """The best W for `sum weights * log softmax(contexts @ W) - ridge |W - current|^2 / 2`."""

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(current.shape)
        log_p = log_softmax(contexts @ (current + change), axis=1)
        residuals = np.exp(log_p) * weights.sum(axis=1, keepdims=True) - weights
        gradient = contexts.T @ residuals + ridge * change
        return ridge * (change**2).sum() / 2 - (weights * log_p).sum(), gradient.ravel()

    best = minimize(loss, np.zeros(current.size), jac=True, method="L-BFGS-B", tol=1e-12)
    return np.asarray(current + best.x.reshape(current.shape))
