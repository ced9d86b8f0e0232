"""How much noise a policy can afford."""

import numpy as np

from zoo.policies.heads import Head, Masks

_COST_BORNE = 0.04  # in spreads of the advantage, for each unit of `log_std`
_RATE = 0.3
_MOST_BELOW, _MOST_ABOVE = 3.0, 0.8
_LEAST_ENTROPY_SHARE, _MOST_SHARPENING = 0.12, 1.05


def affordable_log_std(
    log_std: np.ndarray, planned: float, earliness: float, advantages: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """A policy-gradient step with an entropy bonus, held near the `planned` value.

    A delicate task so gets less noise. A policy that noise hardly harms may be stuck in a poor
    habit, and gets more while `earliness` falls from 1 to 0.
    """
    gradient = (advantages[:, None] * (noise**2 - 1)).mean(axis=0) + _COST_BORNE
    highest = planned + _MOST_ABOVE * earliness**4
    return np.asarray((log_std + _RATE * gradient).clip(planned - _MOST_BELOW, highest))


def sharpening(
    head: Head, logits: np.ndarray, actions: np.ndarray, masks: Masks, allowed_share: float
) -> float:
    """A factor for the logits, which brings their entropy nearer a share of random play's.

    Under noisy advantages the logits find the better action long before they commit to it.
    """
    own, most = (
        float(head.derivatives(each, actions, masks).entropy.mean())
        for each in (logits, np.zeros_like(logits))
    )
    allowed = max(allowed_share, _LEAST_ENTROPY_SHARE) * most
    return min((own / allowed) ** 0.5, _MOST_SHARPENING) if own > allowed > 0 else 1.0
