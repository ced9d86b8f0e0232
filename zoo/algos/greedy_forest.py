"""Mixing a greedy tree into the policy, batch after batch."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from zoo.algos.forest_base import Depth, ForestAlgorithm, TreeCount
from zoo.algos.options import (
    Count,
    CountOrZero,
    Fraction,
    Seed,
    Share,
    checked_options,
)
from zoo.algos.rollout import Rollout, rows
from zoo.trees.growing import grow_tree


class GreedyForest(ForestAlgorithm):
    """Each leaf of a new tree picks the action with the highest importance-weighted advantage.
    The policy, uniform at first, becomes (1 - step_size) old + step_size new.

    :param n_steps: Steps per env in a batch; None makes a batch of 2,048 steps.
    :param gamma: Discount.
    :param step_size: The new tree's share of the policy.
    :param depth: Tests per tree.
    :param minleaf: A node with fewer rows keeps its parent's value.
    :param n_pairs: Discovered feature pairs that a batch's trees may test.
    :param max_trees: The policy's budget; past it, the lightest trees are folded into the rest.
    """

    action_spaces = (spaces.Discrete,)
    outputs_probabilities = True

    gamma: float
    step_size: float

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        n_steps: Count | None = None,
        gamma: Fraction = 0.99,
        step_size: Share = 0.03,
        depth: Depth = 4,
        minleaf: Count = 16,
        n_pairs: CountOrZero = 16,
        max_trees: TreeCount = 256,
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
        forest, x = self.policy.forest, rows(rollout.features)
        one_hot = np.eye(forest.n_outputs, dtype=np.float32)
        weighted = rollout.standardized_returns(self.gamma) / np.exp(rollout.log_probs).reshape(
            -1, 1
        )
        advantages = weighted * one_hot[rollout.actions.ravel()]

        tree, _ = grow_tree(
            self._bin(x, advantages), advantages, None, self._tree_options(), self.rng
        )
        self.budget.make_room(1, x, self.rng)
        forest.scale(1 - self.step_size)
        forest.add(tree._replace(leaves=one_hot[tree.leaves.argmax(axis=1)]).scaled(self.step_size))
        self.pair_finder.credit(tree.columns)
