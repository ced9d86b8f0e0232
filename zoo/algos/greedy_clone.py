"""Imitating the better episodes of each batch."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from zoo.algos.forest_base import Depth, ForestAlgorithm
from zoo.algos.options import (
    Count,
    CountOrZero,
    Seed,
    Share,
    checked_options,
)
from zoo.algos.rollout import Rollout, rows
from zoo.maths.returns import discounted_returns, discounted_sums
from zoo.trees.growing import grow_tree


class GreedyClone(ForestAlgorithm):
    """Replaces the policy with a small random forest that imitates its own best episodes.

    :param n_steps: Steps per env in a batch; None makes a batch of 2,048 steps.
    :param elite_fraction: The share of the steps to imitate, ranked by their episode's return.
    :param n_trees: Trees in the forest, which averages them.
    :param depth: Tests per tree.
    :param minleaf: A node with fewer rows keeps its parent's value.
    :param minibatch: The share of the rows that chooses a tree's tests.
    :param feature_fraction: The share of the columns that a tree may test.
    :param n_pairs: Discovered feature pairs that a batch's trees may test.
    """

    action_spaces = (spaces.Discrete,)
    outputs_probabilities = True

    elite_fraction: float
    n_trees: int

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        n_steps: Count | None = None,
        elite_fraction: Share = 0.5,
        n_trees: Count = 8,
        depth: Depth = 5,
        minleaf: Count = 16,
        minibatch: Share = 0.5,
        feature_fraction: Share = 0.75,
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
        self._earned_before_batch = np.zeros(0)
        if _init_setup_model:
            self._setup_model()

    def get_memory(self) -> dict[str, Any]:
        return {"earned": self._earned_before_batch}

    def set_memory(self, memory: dict[str, Any]) -> None:
        self._earned_before_batch = np.resize(memory["earned"], self.n_envs)

    def _on_env_reset(self) -> None:
        self._earned_before_batch = np.zeros(self.n_envs)

    def _update(self, rollout: Rollout) -> None:
        returns, is_whole = self._episode_returns(rollout)
        candidates = np.flatnonzero(is_whole if is_whole.any() else ~is_whole)
        candidates = self.rng.permutation(candidates)  # breaks ties
        n_elite = max(1, round(self.elite_fraction * len(candidates)))
        elite = candidates[np.argsort(-returns[candidates], kind="stable")[:n_elite]]

        forest = self.policy.forest
        chosen = np.eye(forest.n_outputs, dtype=np.float32)[rollout.actions.ravel()[elite]]
        data = self._bin(rows(rollout.features)[elite], chosen - rows(rollout.outputs)[elite])
        forest.clear()
        for _ in range(self.n_trees):
            options = self._tree_options()._replace(criterion="entropy")
            forest.add(grow_tree(data, chosen, None, options, self.rng)[0].scaled(1 / self.n_trees))
        self.pair_finder.credit(forest.columns)

    def _episode_returns(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """For each step, its episode's return so far, and whether that episode has ended."""
        rewards, ended = rollout.rewards.copy(), rollout.ended
        rewards[0] += self._earned_before_batch
        goes_on = ~np.roll(ended, 1, axis=0)
        so_far = discounted_sums(rewards[::-1], goes_on[::-1])[::-1]
        self._earned_before_batch = np.where(ended[-1], 0, so_far[-1])
        returns = so_far + discounted_returns(rewards, ended, 1) - rewards
        return returns.ravel(), discounted_returns(ended, ended, 1).ravel() > 0
