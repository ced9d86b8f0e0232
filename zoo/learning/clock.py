"""The part of a state's value that only the time in its episode explains.

Many envs end after a fixed number of steps, and do not show the time. The end then takes a critic
by surprise, and that noise drowns the advantages (Pardo et al. 2018). The policy never sees this.
"""

from collections.abc import Mapping

import numpy as np

from zoo.learning.batch import Batch

_LONGEST = 10_000
_ENDS_TO_BELIEVE = 8
_STEP = 0.7
_DAMPING = 8.0  # in rows


class EpisodeClock:
    """Adds nothing until episodes keep terminating at one and the same greatest length."""

    def __init__(self) -> None:
        self.values, self.n_ends = np.zeros(1), 0  # by age, up to that length; and how many had it

    def with_ages(self, batch: Batch, first_ages: np.ndarray) -> tuple[Batch, np.ndarray]:
        """The batch with each step's number in its episode, and the next batch's first ones."""
        steps = np.arange(len(batch) + 1)[:, None]
        starts = np.vstack([-first_ages[None], np.where(batch.ended, steps[1:], -np.inf)])
        ages = (steps - np.maximum.accumulate(starts)).astype(np.int64)
        if (longest := int(ages[:-1].max()) + 1) >= len(self.values):
            self.values, self.n_ends = np.zeros(min(longest, _LONGEST) + 1), 0
        self.n_ends += int((ages[:-1][batch["terminated"]] == len(self.values) - 2).sum())
        return batch.with_columns(ages=ages[:-1]), ages[-1]

    def added_to(
        self, values: np.ndarray, next_values: np.ndarray, batch: Batch
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.n_ends < _ENDS_TO_BELIEVE:
            return values, next_values
        own, later = (self.values.take(batch["ages"] + k, mode="clip") for k in (0, 1))
        return values + own, next_values + later

    def fit(self, batch: Batch, errors: np.ndarray) -> np.ndarray:
        """Take up what the age explains of the errors, but not their mean. Returns the rest."""
        if self.n_ends < _ENDS_TO_BELIEVE:
            return errors
        ages, size = np.minimum(batch.rows("ages"), len(self.values) - 1), len(self.values)
        sums, counts = (np.bincount(ages, each, size) for each in (errors - errors.mean(), None))
        change = _STEP * sums / (counts + _DAMPING)
        self.values = self.values + change
        return np.asarray(errors - change[ages])

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"values": self.values.copy(), "n_ends": np.array(self.n_ends)}

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        self.values, self.n_ends = np.array(state["values"], float).ravel(), int(state["n_ends"])
