"""Mixing a greedy tree into the policy, batch after batch."""

from typing import Annotated

import numpy as np
from gymnasium import spaces

from zoo.algos.forests.base import Depth, ForestAlgorithm, MaxTrees
from zoo.algos.options import Gamma, Share, with_options
from zoo.learning.batch import Batch
from zoo.learning.transforms import standardized_returns
from zoo.trees.growing import grow_tree


@with_options
class GreedyForest(ForestAlgorithm):
    """Each leaf of a new tree picks the action with the highest importance-weighted advantage.
    The policy, uniform at first, becomes (1 - step_size) old + step_size new.
    """

    action_spaces = (spaces.Discrete,)
    outputs_probabilities = True

    gamma: Gamma = 0.99
    step_size: Annotated[Share, "The new tree's share of the policy."] = 0.03
    depth: Depth = 4
    max_trees: MaxTrees = 256

    def _update(self, batch: Batch) -> None:
        forest, x = self.policy.forest, batch.rows("features")
        one_hot = np.eye(forest.n_outputs, dtype=np.float32)
        weighted = (
            standardized_returns(batch, self.gamma) / np.exp(batch.rows("log_probs"))[:, None]
        )
        advantages = weighted * one_hot[batch["actions"].ravel()]

        tree, _ = grow_tree(
            self._bin(x, advantages), advantages, None, self._tree_options(), self.rng
        )
        self.budget.make_room(1, x, self.rng)
        forest.scale(1 - self.step_size)
        forest.add(tree._replace(leaves=one_hot[tree.leaves.argmax(axis=1)]).scaled(self.step_size))
        self.pair_finder.credit(tree.columns)
