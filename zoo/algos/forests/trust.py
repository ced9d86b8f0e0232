"""Whether the critic can be believed: do long traces confirm the gradient that short ones give?"""

import numpy as np

COMPARED_LAMBDAS = (0.4, 0.95)
_EXPECTED_SHARE = 0.6
_ENOUGH_DOUBT = 1.8
_DECIDED_BY = 48  # updates; later gradients are mostly noise
_CORRELATIONS_OF_NOISE = (0.4, 0.8)


def confirmed_share(x: np.ndarray, score: np.ndarray, short: np.ndarray, long: np.ndarray) -> float:
    """A linear policy's gradient under `long` advantages, along that under `short` ones.

    With a true critic both estimate the same gradient, so this is 1 on average.
    """
    centred = x - x.mean(axis=0)
    inputs = centred / np.maximum(np.abs(centred).mean(axis=0), np.float32(1e-30))
    near, far = (inputs.T @ (each[:, None] * score).astype("f4") for each in (short, long))
    size = np.sum(np.square(near, dtype=float))
    return float(np.sum(near * far.astype(float)) / size) if size else 1.0


def is_misled(doubt: float) -> bool:
    return doubt >= _ENOUGH_DOUBT


def noise_share(rewards: np.ndarray, errors: np.ndarray) -> float:
    """How much of the one-step `errors` is the rewards' own luck, from 0 to 1.

    It goes by signs, so that neither rare rewards nor a few large ones count as noise.
    """
    agreement = np.mean(np.sign(rewards - np.median(rewards)) * np.sign(errors - np.median(errors)))
    return float(np.interp(np.sin(np.pi / 2 * agreement), _CORRELATIONS_OF_NOISE, (0, 1)))


def lambdas(doubt: float, noise: float, can_end: bool) -> tuple[float, float]:
    """For the critic's targets, and for the policy's advantages.

    A critic sees a fall coming too late, so short traces are for episodes that only time ends.
    """
    if is_misled(doubt):
        return 0.97, 0.97
    for_critic, for_policy = (0.95, 0.95) if can_end else (0.9, 0.75)
    return for_critic - 0.2 * noise, for_policy - 0.35 * noise


def discount(doubt: float) -> float:
    return 0.999 if is_misled(doubt) else 0.995


def is_undecided(doubt: float, n_updates: int) -> bool:
    return not is_misled(doubt) and n_updates < _DECIDED_BY


def with_evidence(doubt: float, share: float) -> float:
    """Page's cumulative sum, of shortfalls from the share that a fair critic keeps above."""
    return max(0.0, doubt + _EXPECTED_SHARE - min(max(share, 0), 2))
