"""Collecting experience with a policy that samples each action from a head."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.algos.base import Step, ZooAlgorithm
from zoo.algos.rollout import Rollout, rows

_DEFAULT_BATCH_SIZE = 2048


class RolloutAlgorithm(ZooAlgorithm[Rollout]):
    """Its policy has `features` and `head`. Probabilities are worked out once per rollout."""

    policy: Any
    n_steps: int | None = None

    @property
    def steps_per_env(self) -> int:
        return self.n_steps or math.ceil(_DEFAULT_BATCH_SIZE / self.n_envs)

    @abstractmethod
    def _output_function(self) -> Callable[[np.ndarray], np.ndarray]:
        """Features to the head's inputs, for as long as the policy does not change."""

    def _choose(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(self.policy.head.sample(outputs, self._draw_noise()))

    def _draw_noise(self) -> np.ndarray:
        return np.asarray(self.policy.head.noise(self.n_envs, self.rng))

    def _is_batch_complete(self, n_steps: int, last: Step) -> bool:
        return n_steps == self.steps_per_env

    def _collect(self) -> Rollout:
        policy, outputs_of, steps, timed_out_at = self.policy, self._output_function(), [], []
        while True:
            features = policy.features(self._last_obs)
            outputs = outputs_of(features)
            actions = self._choose(outputs)
            step = self._step_env(policy.head.to_env(actions))
            steps.append(
                (features, outputs, actions, step.rewards, step.terminated, step.truncated)
            )
            if step.timed_out_at is not None:
                timed_out_at.append(policy.features(step.timed_out_at))
            if self._is_batch_complete(len(steps), step):
                break
        features, outputs, actions, rewards, terminated, truncated = map(
            np.array, zip(*steps, strict=True)
        )
        log_probs = policy.head.derivatives(rows(outputs), rows(actions)).log_prob
        return Rollout(
            features,
            outputs,
            actions,
            log_probs.reshape(rewards.shape),
            rewards.astype(float),
            terminated,
            truncated,
            np.concatenate([features[0, :0], *timed_out_at]),
            policy.features(self._last_obs),
        )
