"""A policy whose action distribution comes from a forest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from zoo.errors import ZooError
from zoo.policies.array_policy import ArrayPolicy
from zoo.policies.features import FeatureMap
from zoo.policies.heads import (
    CategoricalHead,
    GaussianHead,
    ProbabilityHead,
    env_actions,
    make_head,
)
from zoo.trees.forest import Forest


class ForestPolicy(ArrayPolicy):
    """observation -> `features` -> `forest` -> `head` -> action.

    :param depth: Tests per tree.
    :param n_frames: How many frames are stacked in an observation.
    :param log_std_init: For Box actions, in units where the box is -1..1; None suits its size.
    :param outputs_probabilities: For discrete actions: the forest gives probabilities, not logits.
    """

    head: CategoricalHead | GaussianHead

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        depth: int,
        n_frames: int = 1,
        log_std_init: float | None = None,
        outputs_probabilities: bool = False,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.n_frames = n_frames
        self.features = FeatureMap(observation_space, n_frames)
        self.head = make_head(action_space, log_std_init)
        if outputs_probabilities and isinstance(action_space, spaces.Discrete):
            self.head = ProbabilityHead(action_space)
        self.forest = Forest(len(self.features), self.head.n_outputs, depth)
        if outputs_probabilities:
            self.forest.bias[:] = 1 / self.head.n_outputs

    def act(self, observations: Any, deterministic: bool) -> np.ndarray:
        outputs = self.forest.predict(self.features(observations))
        return env_actions(self.head, outputs, None if deterministic else self.rng)

    def state_dict(self) -> dict[str, np.ndarray]:
        state = self.forest.state_dict()
        if isinstance(self.head, GaussianHead):
            state["log_std"] = self.head.log_std.copy()
        return state

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        self.forest.load_state_dict(state)
        if isinstance(self.head, GaussianHead):
            log_std = np.array(state["log_std"], np.float32)
            if log_std.shape != self.head.log_std.shape or not np.isfinite(log_std).all():
                raise ZooError("the policy's log_std does not fit its action space")
            self.head.log_std = log_std
