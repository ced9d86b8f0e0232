"""From a batch to the numbers that a learner follows."""

from collections.abc import Mapping

import numpy as np

from zoo.learning.batch import Batch
from zoo.maths.returns import returns_without_critic, standardize

_CAP_OVER_USUAL = 10.0
_BATCHES_TO_BE_USUAL = 3
_LEAST_LOSS_WEIGHT = 0.1


def standardized_returns(batch: Batch, gamma: float) -> np.ndarray:
    """Advantages for the methods that have no critic: a float32 column with a row per step."""
    returns = returns_without_critic(batch["rewards"], batch["terminated"], batch.ended, gamma)
    return standardize(returns).astype(np.float32).reshape(-1, 1)


def with_balanced_losses(rewards: np.ndarray) -> np.ndarray:
    """Shrink the negative rewards until they no longer outweigh the positive ones.

    A player who mostly loses then gains little by putting off the next point.
    """
    gains, losses = rewards.clip(0).sum(), -rewards.clip(None, 0).sum()
    if gains >= losses:
        return rewards
    return np.where(rewards < 0, max(gains / losses, _LEAST_LOSS_WEIGHT) * rewards, rewards)


class RewardCap:
    """Cuts a reward to ten times the largest size that three batches have each reached.

    One freak reward would otherwise set the scale of the critic and of the advantages for hundreds
    of updates. Large rewards that recur are learned in full, from their third batch on.
    """

    def __init__(self) -> None:
        self.largest = np.zeros(_BATCHES_TO_BE_USUAL)  # the batches' maxima, falling
        self.largest_passed = 0.0

    def __call__(self, batch: Batch) -> tuple[Batch, bool]:
        """The capped batch, and whether a reward that passed earlier has proved to be a freak."""
        sizes = np.abs(batch["rewards"])
        self.largest = np.sort([*self.largest, sizes.max()])[:0:-1]
        if not sizes.any():
            return batch, False
        known = self.largest[self.largest > 0]
        usual = known[-1] if len(known) > 1 else np.quantile(sizes[sizes > 0], 0.95, method="lower")
        cap = _CAP_OVER_USUAL * usual
        was_misled = bool(self.largest_passed > _CAP_OVER_USUAL * cap)
        self.largest_passed = max(0.0 if was_misled else self.largest_passed, min(cap, sizes.max()))
        return batch.with_columns(rewards=batch["rewards"].clip(-cap, cap)), was_misled

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"sizes": np.append(self.largest, self.largest_passed)}

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        sizes = np.array(state["sizes"], float).reshape(_BATCHES_TO_BE_USUAL + 1)
        self.largest, self.largest_passed = sizes[:-1], float(sizes[-1])
