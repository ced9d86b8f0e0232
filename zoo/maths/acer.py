"""ACER's policy gradient and trust region (Wang et al. 2017), one row per sample.

Both are taken at the distribution's statistics: the probabilities of discrete actions, or a
Gaussian's means followed by its standard deviations. Gradients point uphill.
"""

import numpy as np

_TINY = 1e-12


def categorical_gradient(
    pi: np.ndarray,
    mu: np.ndarray,
    actions: np.ndarray,
    advantage: np.ndarray,
    every_advantage: np.ndarray | None,
    truncation: float,
    ent_coef: float,
) -> np.ndarray:
    """The gradient, with the weights held fixed, of

        min(c, rho) A log pi(a) + sum_b max(0, pi(b) - c mu(b)) A(b) log pi(b) + ent_coef H.

    The sum is the bias correction; `every_advantage` None leaves it out.
    """
    pi, mu, taken = np.maximum(pi, _TINY), np.maximum(mu, _TINY), (np.arange(len(pi)), actions)
    weights = np.zeros_like(pi)
    weights[taken] = np.minimum(truncation, pi[taken] / mu[taken]) * advantage
    if every_advantage is not None:
        weights += np.maximum(0, pi - truncation * mu) * every_advantage
    return np.asarray(weights / pi - ent_coef * (np.log(pi) + 1))


def categorical_kl_gradient(average: np.ndarray, pi: np.ndarray) -> np.ndarray:
    """Of KL(average || pi)."""
    return np.asarray(-average / np.maximum(pi, _TINY))


def gaussian_log_ratio(pi: np.ndarray, mu: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """log pi(a) - log mu(a)."""

    def log_density(statistics: np.ndarray) -> np.ndarray:
        mean, std = np.split(statistics, 2, axis=1)
        return np.asarray(-(0.5 * ((actions - mean) / std) ** 2 + np.log(std)).sum(axis=1))

    return np.asarray(log_density(pi) - log_density(mu))


def gaussian_gradient(
    pi: np.ndarray,
    mu: np.ndarray,
    actions: np.ndarray,
    advantage: np.ndarray,
    fresh: tuple[np.ndarray, np.ndarray] | None,
    truncation: float,
    ent_coef: float,
) -> np.ndarray:
    """The gradient, with the weights held fixed, of

        min(c, rho(a)) A log pi(a) + max(0, 1 - c / rho(b)) A(b) log pi(b) + ent_coef H.

    `fresh` is an action b drawn from pi, and its advantage; None leaves that term out.
    """
    mean, std = np.split(pi, 2, axis=1)

    def weighted_score(weights: np.ndarray, samples: np.ndarray) -> np.ndarray:
        noise = (samples - mean) / std
        return np.asarray(weights[:, None] * np.hstack([noise / std, (noise**2 - 1) / std]))

    def ratio(samples: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(gaussian_log_ratio(pi, mu, samples).clip(-50, 50)))

    gradient = weighted_score(np.minimum(truncation, ratio(actions)) * advantage, actions)
    if fresh:
        samples, advantages = fresh
        excess = np.maximum(0, 1 - truncation / ratio(samples))
        gradient += weighted_score(excess * advantages, samples)
    return np.asarray(gradient + ent_coef * np.hstack([np.zeros_like(mean), 1 / std]))


def gaussian_kl_gradient(average: np.ndarray, pi: np.ndarray) -> np.ndarray:
    """Of KL(average || pi)."""
    (mean, std), (average_mean, average_std) = np.split(pi, 2, 1), np.split(average, 2, 1)
    shift = mean - average_mean
    return np.hstack([shift / std**2, 1 / std - (average_std**2 + shift**2) / std**3])


def within_trust_region(gradient: np.ndarray, kl_gradient: np.ndarray, delta: float) -> np.ndarray:
    """The z nearest to g for which k.z <= delta: `g - max(0, (k.g - delta) / |k|^2) k`."""
    excess = np.maximum(0, (kl_gradient * gradient).sum(axis=1, keepdims=True) - delta)
    length = np.maximum((kl_gradient**2).sum(axis=1, keepdims=True), _TINY)
    return np.asarray(gradient - excess / length * kl_gradient)
