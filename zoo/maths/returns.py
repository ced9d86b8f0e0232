"""Returns and advantages. Arrays are (n_steps, n_envs); `ended` is terminated or truncated."""

from typing import NamedTuple

import numpy as np

from zoo.kernels import kernel


def discounted_sums(values: np.ndarray, discounts: np.ndarray) -> np.ndarray:
    """`S[t] = values[t] + discounts[t] * S[t + 1]`, with S = 0 after the last step."""
    sums = np.array(values, float, order="C")
    _accumulate_backwards(sums, np.ascontiguousarray(discounts, float))
    return sums


def discounted_returns(rewards: np.ndarray, ended: np.ndarray, gamma: float) -> np.ndarray:
    """`G[t] = r[t] + gamma * G[t + 1]`, starting again at each episode's end."""
    return discounted_sums(rewards, gamma * ~ended)


def returns_without_critic(
    rewards: np.ndarray, terminated: np.ndarray, ended: np.ndarray, gamma: float
) -> np.ndarray:
    """Discounted returns, where an episode that is cut short goes on with the batch's mean return.

    Counting nothing after a time-out or the batch's end would make good late actions look bad.
    """
    is_cut = ended & ~terminated
    is_cut[-1] = ~terminated[-1]
    seen = discounted_returns(rewards, ended, gamma)
    unseen_share = discounted_returns(gamma * is_cut, ended, gamma)
    mean = seen.mean() / max(1 - unseen_share.mean(), 1e-3)
    return seen + unseen_share * mean


def gae(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    gamma: float,
    gae_lambda: float,
    traces: np.ndarray | None = None,
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al. 2016).

        d[t] = r[t] + gamma * (1 - terminated[t]) * V(s'[t]) - V(s[t])
        A[t] = d[t] + gamma * lambda * (1 - ended[t]) * c[t + 1] * A[t + 1]

    `next_values` are those of the true successors, so a time-out bootstraps. `traces` are the c:
    1 on-policy, and min(1, pi / mu) for V-trace (Espeholt et al. 2018).
    """
    errors = rewards + gamma * np.where(terminated, 0, next_values) - values
    discounts = np.where(ended, 0.0, gamma * gae_lambda)
    if traces is not None:
        discounts[:-1] *= traces[1:]
    return discounted_sums(errors, discounts)


class VTrace(NamedTuple):
    errors: np.ndarray  # the critic's targets, less its values
    advantages: np.ndarray  # for the policy
    unweighted: np.ndarray  # the estimates before a step's own weight


def v_trace(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    gamma: float,
    gae_lambda: float,
    log_ratios: np.ndarray,
) -> VTrace:
    """Targets for steps that an older policy played (Espeholt et al. 2018), a row per step.

    w = min(1, pi / mu);  A = `gae` with the traces w
    errors = w A;  advantages = w (A - the w-weighted mean of A)
    """
    weights = np.exp(np.minimum(log_ratios, 0))
    estimates = gae(rewards, values, next_values, terminated, ended, gamma, gae_lambda, weights)
    weights, estimates = weights.ravel(), estimates.ravel()
    centred = estimates - np.average(estimates, weights=weights)
    return VTrace(weights * estimates, weights * centred, estimates)


def retrace(
    rewards: np.ndarray,
    q_values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    gamma: float,
    traces: np.ndarray,
) -> np.ndarray:
    """Retrace targets for the values of the actions taken (Munos et al. 2016).

        Qret[t] = r[t] + gamma * (1 - terminated[t]) * (V(s'[t]) + c[t + 1] * (Qret - Q)[t + 1])

    The trace stops where an episode ends. Qret - Q follows the recursion of `gae`.
    """
    return np.asarray(
        q_values + gae(rewards, q_values, next_values, terminated, ended, gamma, 1.0, traces)
    )


def standardize(values: np.ndarray) -> np.ndarray:
    """Zero mean and unit spread at any scale; all zeros where the values are equal."""
    centred = values - values.mean()
    spread = centred.std()
    return centred / spread if spread > 1e-9 * np.abs(values).max() else np.zeros_like(centred)


@kernel
def _accumulate_backwards(sums: np.ndarray, discounts: np.ndarray) -> None:
    for step in range(len(sums) - 2, -1, -1):
        for env in range(sums.shape[1]):
            sums[step, env] += discounts[step, env] * sums[step + 1, env]
