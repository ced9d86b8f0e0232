"""Gradient boosting on the plain policy gradient."""

from typing import Any

from stable_baselines3.common.type_aliases import GymEnv

from zoo.algos.forest_base import BinCount, Depth, ForestAlgorithm, LogStd, TreeCount
from zoo.algos.options import (
    Count,
    CountOrZero,
    Fraction,
    NonNegative,
    Scheduled,
    Seed,
    Share,
    checked_options,
)
from zoo.algos.rollout import Rollout, rows
from zoo.trees.criteria import GradientCriterion
from zoo.trees.growing import grow_tree


class PolicyGradientBoost(ForestAlgorithm):
    """One tree per batch, fitted to the policy gradient of standardised returns. No critic.

    :param n_steps: Steps per env in a batch; None makes a batch of 2,048 steps.
    :param gamma: Discount.
    :param step_size: What the tree's leaves are multiplied by.
    :param ent_coef: Weight of the entropy bonus.
    :param depth: Tests per tree.
    :param minleaf: A node with fewer rows keeps its parent's value.
    :param minleaf_fraction: The same, as a share of the parent's rows.
    :param minibatch: The share of the rows that chooses a tree's tests.
    :param feature_fraction: The share of the columns that a tree may test.
    :param criterion: How tests are scored and leaves are set.
    :param sign: Leaves keep only their sign.
    :param l2: Damps the leaves that few rows reach.
    :param n_bins: Quantile bins per column.
    :param n_pairs: Discovered feature pairs that a batch's trees may test.
    :param decay: Older trees are scaled by this before each new one.
    :param max_trees: The policy's budget; past it, the lightest trees are folded into the rest.
    :param log_std_init: For Box actions, in units where the box is -1..1; None suits its size.
    """

    gamma: float
    decay: float

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        n_steps: Count | None = None,
        gamma: Fraction = 0.99,
        step_size: Scheduled = 2.0,
        ent_coef: Scheduled = 0.002,
        depth: Depth = 6,
        minleaf: Count = 1,
        minleaf_fraction: Fraction = 0.0,
        minibatch: Share = 1.0,
        feature_fraction: Share = 1.0,
        criterion: GradientCriterion = "mse",
        sign: bool = False,
        l2: NonNegative = 20.0,
        n_bins: BinCount = 32,
        n_pairs: CountOrZero = 16,
        decay: Share = 1.0,
        max_trees: TreeCount = 4096,
        log_std_init: LogStd | None = None,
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
        head, forest, x = self.policy.head, self.policy.forest, rows(rollout.features)
        advantages = rollout.standardized_returns(self.gamma)
        terms = head.derivatives(rows(rollout.outputs), rows(rollout.actions))
        gradients = advantages * terms.score + self._now("ent_coef") * terms.entropy_gradient

        data = self._bin(x, gradients)
        tree, _ = grow_tree(data, gradients, terms.fisher, self._tree_options(), self.rng)
        if self.decay < 1:
            forest.scale(self.decay)
        self.budget.make_room(1, x, self.rng)
        forest.add(tree.scaled(self._now("step_size") * head.output_scale))
        self.pair_finder.credit(tree.columns)
        self._update_log_std(advantages, terms.score, self._now("ent_coef"))
        self.logger.record("train/entropy_loss", -float(terms.entropy.mean()))
