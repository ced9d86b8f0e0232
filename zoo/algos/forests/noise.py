"""How much noise Box actions can afford."""

import numpy as np

_COST_BORNE = 0.04  # in spreads of the advantage, for each unit of `log_std`
_RATE = 0.3
_MOST_BELOW, _MOST_ABOVE = 3.0, 0.8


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
