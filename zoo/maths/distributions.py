"""Action distributions, with the derivatives that boosting needs, taken at a model's outputs."""

from typing import NamedTuple

import numpy as np

from zoo.kernels import kernel


class Derivatives(NamedTuple):
    """One row per sample. Derivatives are with respect to the (n_rows, n_outputs) outputs."""

    log_prob: np.ndarray
    entropy: np.ndarray
    score: np.ndarray  # of log_prob
    entropy_gradient: np.ndarray
    fisher: np.ndarray | None  # the diagonal of the Fisher information; None where it is all 1


def categorical_derivatives(
    logits: np.ndarray, choices: np.ndarray, bounds: np.ndarray
) -> Derivatives:
    """Independent softmaxes, the k-th over `logits[:, bounds[k] : bounds[k + 1]]`.

    score = onehot(a) - p;  dH = -p (log p + H);  fisher = p (1 - p).
    """
    shifted = _shift_by_maximum(logits, bounds)
    return Derivatives(*_categorical_terms(shifted, np.exp(shifted), choices, bounds))


def gaussian_derivatives(
    means: np.ndarray, log_std: np.ndarray, samples: np.ndarray
) -> Derivatives:
    """A diagonal Gaussian. Derivatives are per standard deviation of the mean: score = noise."""
    noise = (samples - means) * np.exp(-log_std, dtype=np.float32)
    constant = float(log_std.sum() + 0.5 * len(log_std) * np.log(2 * np.pi))
    log_prob = -0.5 * np.einsum("ni,ni->n", noise, noise) - constant
    entropy = np.full(len(means), constant + 0.5 * len(log_std), np.float32)
    return Derivatives(log_prob, entropy, noise, np.zeros_like(noise), None)


def clipped_surrogate(ratios: np.ndarray, advantages: np.ndarray, clip_range: float) -> float:
    """PPO's objective, the mean of `min(r A, clip(r) A)` (Schulman et al. 2017)."""
    clipped = ratios.clip(1 - clip_range, 1 + clip_range)
    return float(np.minimum(ratios * advantages, clipped * advantages).mean(dtype=float))


def clipped_surrogate_weights(
    ratios: np.ndarray, advantages: np.ndarray, clip_range: float
) -> np.ndarray:
    """The derivative of each term of `clipped_surrogate` with respect to log r."""
    is_clipped = np.sign(advantages) * (ratios - 1) > clip_range
    return np.where(is_clipped, 0, ratios * advantages)


@kernel
def argmax_by_group(scores: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The best choice in each group: (n_rows, n_groups). With Gumbel noise added, a sample."""
    choices = np.zeros((len(scores), len(bounds) - 1), np.int64)
    for row in range(len(scores)):
        for group in range(len(bounds) - 1):
            best = bounds[group]
            for index in range(bounds[group] + 1, bounds[group + 1]):
                if scores[row, index] > scores[row, best]:
                    best = index
            choices[row, group] = best - bounds[group]
    return choices


@kernel
def _shift_by_maximum(logits: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    shifted = np.empty_like(logits)
    for row in range(len(logits)):
        for group in range(len(bounds) - 1):
            largest = logits[row, bounds[group]]
            for index in range(bounds[group], bounds[group + 1]):
                largest = max(largest, logits[row, index])
            for index in range(bounds[group], bounds[group + 1]):
                shifted[row, index] = max(logits[row, index] - largest, np.float32(-60))
    return shifted


@kernel
def _categorical_terms(
    logits: np.ndarray, weights: np.ndarray, choices: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    log_prob, entropy = np.zeros(len(logits), np.float32), np.zeros(len(logits), np.float32)
    score, fisher = np.empty_like(logits), np.empty_like(logits)
    entropy_gradient = np.empty_like(logits)
    for row in range(len(logits)):
        for group in range(len(bounds) - 1):
            total = mean_logit = np.float32(0)
            for index in range(bounds[group], bounds[group + 1]):
                total += weights[row, index]
                mean_logit += weights[row, index] * logits[row, index]
            mean_logit /= total
            for index in range(bounds[group], bounds[group + 1]):
                probability = weights[row, index] / total
                score[row, index] = -probability
                fisher[row, index] = probability * (np.float32(1) - probability)
                entropy_gradient[row, index] = probability * (mean_logit - logits[row, index])
            chosen, log_total = bounds[group] + choices[row, group], np.log(total)
            score[row, chosen] += 1
            log_prob[row] += logits[row, chosen] - log_total
            entropy[row] += log_total - mean_logit
    return log_prob, entropy, score, entropy_gradient, fisher
