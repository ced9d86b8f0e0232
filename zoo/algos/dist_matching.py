"""One tree that matches the action distributions after a policy-gradient step."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from zoo.algos.forest_base import Depth, ForestAlgorithm
from zoo.algos.options import (
    Count,
    CountOrZero,
    Fraction,
    Scheduled,
    Seed,
    checked_options,
)
from zoo.algos.rollout import Rollout, rows
from zoo.trees.growing import grow_tree


class DistMatching(ForestAlgorithm):
    """Moves each step's action distribution up the policy gradient, then replaces the policy
    with one tree fitted to the moved distributions. A leaf holds their mean.

    :param n_steps: Steps per env in a batch; None makes a batch of 2,048 steps.
    :param gamma: Discount.
    :param step_size: The step on each sample's logits.
    :param depth: Tests per tree.
    :param minleaf: A node with fewer rows keeps its parent's value.
    :param n_pairs: Discovered feature pairs that a batch's trees may test.
    """

    action_spaces = (spaces.Discrete,)
    outputs_probabilities = True

    gamma: float

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        n_steps: Count | None = None,
        gamma: Fraction = 0.99,
        step_size: Scheduled = 1.0,
        depth: Depth = 6,
        minleaf: Count = 16,
        n_pairs: CountOrZero = 16,
        stats_window_size: Count = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: Seed | None = None,
        device: Any = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(policy, env)
        if _init_setup_model:
            self._setup_model()

    def _update(self, rollout: Rollout) -> None:
        head, forest, before = self.policy.head, self.policy.forest, rows(rollout.outputs)
        score = head.derivatives(before, rows(rollout.actions)).score
        gradients = rollout.standardized_returns(self.gamma) * score
        moved = np.maximum(before, 1e-6) * np.exp(
            np.clip(self._now("step_size") * gradients, -30, 30)
        )
        moved /= moved.sum(axis=1, keepdims=True)

        data = self._bin(rows(rollout.features), gradients)
        forest.clear()
        forest.add(grow_tree(data, moved, None, self._tree_options(), self.rng)[0])
        self.pair_finder.credit(forest.columns)
