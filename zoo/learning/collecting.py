"""Collecting a batch with a policy that samples each action from a head."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from zoo.algos.options import Count
from zoo.learning.batch import Batch, Columns
from zoo.learning.loop import Step, ZooAlgorithm
from zoo.policies.heads import Masks

BatchSteps = Annotated[Count | None, "Steps per env in a batch; None makes a batch of 2,048 steps."]
type Function = Callable[[Any], np.ndarray]
_DEFAULT_BATCH_SIZE = 2048
_COLUMNS = ("features", "outputs", "actions", "rewards", "terminated", "truncated", "masks")


class BatchAlgorithm(ZooAlgorithm[Batch]):
    """Its policy has `features` and `head`. Probabilities are worked out once per batch."""

    n_steps: int | None = None

    @property
    def steps_per_env(self) -> int:
        return self.n_steps or math.ceil(_DEFAULT_BATCH_SIZE / self.n_envs)

    @abstractmethod
    def _output_function(self) -> Function:
        """Features to the head's inputs, for as long as the policy does not change."""

    def _choose(self, outputs: np.ndarray, masks: Masks) -> np.ndarray:
        return np.asarray(self.policy.head.sample(outputs, self._draw_noise(), masks))

    def _draw_noise(self) -> np.ndarray:
        return np.asarray(self.policy.head.noise(self.n_envs, self.rng))

    def _is_batch_complete(self, n_steps: int, last: Step) -> bool:
        return n_steps == self.steps_per_env

    def _collect(self) -> Batch:
        return self._play(self.policy.features, self._output_function())

    def _play(self, features_of: Function, outputs_of: Function) -> Batch:
        head, steps, time_outs = self.policy.head, [], []
        while True:
            features, masks = features_of(self._last_obs), self._masks()
            outputs = outputs_of(features)
            actions = self._choose(outputs, masks)
            step = self._step_env(head.to_env(actions))
            steps.append((features, outputs, actions, *step[:3], masks))
            if step.timed_out_at is not None:
                time_outs.append(_state(features_of(step.timed_out_at), step.timed_out_masks))
            if self._is_batch_complete(len(steps), step):
                break
        columns = zip(_COLUMNS, zip(*steps, strict=True), strict=True)
        last = _state(features_of(self._last_obs), self._masks())
        batch = Batch(
            {name: np.array(column) for name, column in columns if column[0] is not None},
            last,
            {
                name: np.concatenate([last[name][:0], *(each[name] for each in time_outs)])
                for name in last
            },
        )
        terms = head.derivatives(batch.rows("outputs"), batch.rows("actions"), batch.masks)
        log_probs = terms.log_prob.reshape(len(batch), -1)
        return batch.with_columns(log_probs=log_probs, rewards=batch["rewards"].astype(float))


def _state(features: np.ndarray, masks: Masks) -> Columns:
    return {"features": features} | ({} if masks is None else {"masks": masks})
