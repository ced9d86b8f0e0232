"""Imitating the better episodes of each batch."""

from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium import spaces

from zoo.algos.forests.base import Depth, FeatureFraction, ForestAlgorithm, Minibatch
from zoo.algos.options import Count, Share, with_options
from zoo.learning.batch import Batch
from zoo.maths.returns import discounted_returns, discounted_sums
from zoo.trees.growing import grow_tree


@with_options
class GreedyClone(ForestAlgorithm):
    """Replaces the policy with a small random forest that imitates its own best episodes."""

    action_spaces = (spaces.Discrete,)
    outputs_probabilities = True
    instead_of: ClassVar[dict[str, str]] = ForestAlgorithm.instead_of | {
        "learning_rate": "elite_fraction: the smaller it is, the larger the step"
    }

    elite_fraction: Annotated[
        Share, "The share of the steps to imitate, ranked by their episode's return."
    ] = 0.5
    n_trees: Annotated[Count, "Trees in the forest, which averages them."] = 8
    depth: Depth = 5
    minibatch: Minibatch = 0.5
    feature_fraction: FeatureFraction = 0.75

    def _setup_model(self) -> None:
        super()._setup_model()
        self._on_env_reset()

    def get_memory(self) -> dict[str, Any]:
        return {"earned": self._earned_before_batch}

    def set_memory(self, memory: dict[str, Any]) -> None:
        self._earned_before_batch = np.resize(memory["earned"], self.n_envs)

    def _on_env_reset(self) -> None:
        self._earned_before_batch = np.zeros(self.n_envs)

    def _update(self, batch: Batch) -> None:
        returns, is_whole = self._episode_returns(batch)
        candidates = np.flatnonzero(is_whole if is_whole.any() else ~is_whole)
        candidates = self.rng.permutation(candidates)  # breaks ties
        n_elite = max(1, round(self.elite_fraction * len(candidates)))
        elite = candidates[np.argsort(-returns[candidates], kind="stable")[:n_elite]]

        forest = self.policy.forest
        chosen = np.eye(forest.n_outputs, dtype=np.float32)[batch["actions"].ravel()[elite]]
        data = self._bin(batch.rows("features")[elite], chosen - batch.rows("outputs")[elite])
        forest.clear()
        options = self._tree_options()._replace(
            criterion="entropy", row_fraction=self.minibatch, feature_fraction=self.feature_fraction
        )
        for _ in range(self.n_trees):
            forest.add(grow_tree(data, chosen, None, options, self.rng)[0].scaled(1 / self.n_trees))
        self.pair_finder.credit(forest.columns)

    def _episode_returns(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """For each step, its episode's return so far, and whether that episode has ended."""
        rewards, ended = batch["rewards"].copy(), batch.ended
        rewards[0] += self._earned_before_batch
        goes_on = ~np.roll(ended, 1, axis=0)
        so_far = discounted_sums(rewards[::-1], goes_on[::-1])[::-1]
        self._earned_before_batch = np.where(ended[-1], 0, so_far[-1])
        returns = so_far + discounted_returns(rewards, ended, 1) - rewards
        return returns.ravel(), discounted_returns(ended, ended, 1).ravel() > 0
