"""What the two methods share that add trees fitted to a policy gradient."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from zoo.algos.forests.base import FeatureFraction, ForestAlgorithm, MaxTrees, Minibatch, MinLeaf
from zoo.algos.options import Gamma, NonNegative, with_options
from zoo.trees.criteria import GradientCriterion
from zoo.trees.growing import TreeOptions

_LOG_STD_LIMITS = (-3.0, 0.5)


@with_options
class BoostingAlgorithm(ForestAlgorithm):
    """Adds trees to a forest of logits and means."""

    instead_of: ClassVar[dict[str, str]] = ForestAlgorithm.instead_of | {
        "batch_size": "minibatch, the share of the rows that chooses a tree's tests, or n_steps"
    }

    gamma: Gamma = 0.99
    minleaf: MinLeaf = 1
    minleaf_fraction: Annotated[
        float, Field(ge=0, le=0.5), "As `minleaf`, but a share of the parent's rows."
    ] = 0.0
    minibatch: Minibatch = 1.0
    feature_fraction: FeatureFraction = 1.0
    criterion: Annotated[
        GradientCriterion, "How a policy tree's tests are scored and its leaves are set."
    ] = "mse"
    sign: Annotated[bool, "Policy leaves keep only their sign."] = False
    l2: Annotated[NonNegative, "Damps the leaves that few rows reach."] = 20.0
    n_bins: Annotated[int, Field(ge=2, le=256), "Quantile bins per column."] = 32
    max_trees: MaxTrees = 4096
    log_std_init: Annotated[
        Annotated[float, Field(ge=-10, le=3)] | None,
        "For Box actions, in units where the box is -1..1; None suits its size.",
    ] = None

    def _tree_options(self) -> TreeOptions:
        return TreeOptions(
            depth=self.depth,
            criterion=self.criterion,
            minleaf=self.minleaf,
            minleaf_fraction=self.minleaf_fraction,
            row_fraction=self.minibatch,
            feature_fraction=self.feature_fraction,
            l2=self.l2,
            sign=self.sign,
        )

    def _learn_log_std(self, advantages: np.ndarray, score: np.ndarray, ent_coef: float) -> None:
        """For Box actions, one natural-gradient step. A mean's score is the noise that it got."""
        head = self.policy.head
        gradient = (advantages * (head.means(score) ** 2 - 1)).mean(axis=0) + ent_coef
        head.log_std = np.clip(head.log_std + gradient / 2, *_LOG_STD_LIMITS)

    def dump_logs(self, iteration: int = 0) -> None:
        if self.policy.head.n_means:
            self.logger.record("train/std", float(np.exp(self.policy.head.log_std).mean()))
        super().dump_logs(iteration)
