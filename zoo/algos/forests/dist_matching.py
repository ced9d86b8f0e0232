"""One tree that matches the action distributions after a policy-gradient step."""

from typing import Annotated

import numpy as np
from gymnasium import spaces

from zoo.algos.forests.base import ForestAlgorithm
from zoo.algos.options import Gamma, Scheduled, with_options
from zoo.learning.batch import Batch
from zoo.learning.transforms import standardized_returns
from zoo.trees.growing import grow_tree


@with_options
class DistMatching(ForestAlgorithm):
    """Moves each step's action distribution up the policy gradient, then replaces the policy
    with one tree fitted to the moved distributions. A leaf holds their mean.
    """

    action_spaces = (spaces.Discrete,)
    outputs_probabilities = True

    gamma: Gamma = 0.99
    step_size: Annotated[Scheduled, "The step on each sample's logits."] = 1.0

    def _update(self, batch: Batch) -> None:
        head, forest, before = self.policy.head, self.policy.forest, batch.rows("outputs")
        score = head.derivatives(before, batch.rows("actions"), batch.masks).score
        gradients = standardized_returns(batch, self.gamma) * score
        steps = np.clip(self._now(self.step_size) * gradients, -30, 30)
        moved = np.maximum(before, 1e-6) * np.exp(steps)
        moved /= moved.sum(axis=1, keepdims=True)

        data = self._bin(batch.rows("features"), gradients)
        forest.clear()
        forest.add(grow_tree(data, moved, None, self._tree_options(), self.rng)[0])
        self.pair_finder.credit(forest.columns)
