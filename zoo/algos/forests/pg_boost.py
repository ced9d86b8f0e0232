"""Gradient boosting on the plain policy gradient."""

from typing import Annotated

from zoo.algos.forests.boosting import BoostingAlgorithm
from zoo.algos.options import EntCoef, Scheduled, Share, with_options
from zoo.learning.batch import Batch
from zoo.learning.transforms import standardized_returns
from zoo.trees.growing import grow_tree


@with_options
class PolicyGradientBoost(BoostingAlgorithm):
    """One tree per batch, fitted to the policy gradient of standardised returns. No critic."""

    step_size: Annotated[Scheduled, "What the tree's leaves are multiplied by."] = 2.0
    ent_coef: EntCoef = 0.002
    decay: Annotated[Share, "Older trees are scaled by this before each new one."] = 1.0

    def _update(self, batch: Batch) -> None:
        head, forest, x = self.policy.head, self.policy.forest, batch.rows("features")
        advantages, ent_coef = standardized_returns(batch, self.gamma), self._now(self.ent_coef)
        terms = head.derivatives(batch.rows("outputs"), batch.rows("actions"), batch.masks)
        gradients = advantages * terms.score + ent_coef * terms.entropy_gradient

        data = self._bin(x, gradients)
        tree, _ = grow_tree(data, gradients, terms.fisher, self._tree_options(), self.rng)
        if self.decay < 1:
            forest.scale(self.decay)
        self.budget.make_room(1, x, self.rng)
        forest.add(tree.scaled(self._now(self.step_size) * head.output_scale))
        self.pair_finder.credit(tree.columns)
        self._learn_log_std(advantages, terms.score, ent_coef)
        self.logger.record("train/entropy_loss", -float(terms.entropy.mean()))
