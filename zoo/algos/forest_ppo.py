"""PPO with one boosted forest as the policy and another as the critic."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import LinearSchedule, explained_variance

from zoo.algos.forest_base import BinCount, Depth, ForestAlgorithm, LogStd, TreeCount
from zoo.algos.forest_critic import ForestCritic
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
from zoo.errors import ZooError
from zoo.kernels import run_both
from zoo.maths.distributions import Derivatives, clipped_surrogate, clipped_surrogate_weights
from zoo.maths.returns import gae
from zoo.policies.heads import GaussianHead
from zoo.trees.binning import BinnedData
from zoo.trees.criteria import GradientCriterion
from zoo.trees.growing import grow_tree
from zoo.trees.linear import LinearFitter
from zoo.trees.pairs import PairFinder
from zoo.trees.pruning import reweight

_MAX_LINEAR_FEATURES = 512  # the linear part's cost grows with their square
_PULL_INTO_BOX = 0.1  # a mean outside the box acts like one on its edge, but explores less
_MAX_LOG_RATIO = 1.0  # PPO's clip does not bound the weight of a bad action that became likelier
_SCALE_MEMORY = 0.97


class ForestPPO(ForestAlgorithm):
    """Each batch adds trees fitted to the gradient of PPO's clipped objective (docs/forests.md).

    :param n_steps: Steps per env in a batch; None makes a batch of 2,048 steps.
    :param replay_batches: An update learns from this many of the latest batches.
    :param gamma: Discount.
    :param gae_lambda: Trades the critic's bias (0) against the returns' variance (1).
    :param clip_range: How far an update may move an action's probability ratio from 1.
    :param ent_coef: Weight of the entropy bonus.
    :param noise_hold: The chance that an env explores with the same noise as at its last step.
    :param reward_power: Rewards are raised to this and keep their sign. Below 1, rare large ones
        drown the rest less.
    :param iters: Policy trees per batch.
    :param step_size: What a policy tree's leaves are multiplied by. None starts at 0.4 (0.15
        with Box actions) and falls to a quarter of that.
    :param step_adaptation: The step grows by this factor after a batch whose last tree still
        improved the objective, and shrinks by it otherwise. 1 turns that off.
    :param linear_step: The linear part's step, as a multiple of `step_size`. 0 gives trees alone,
        and so do more than 512 features.
    :param reweight_step: Re-weight the older policy trees by gradient with this step, and prune
        those whose weight turns negative. 0 turns that off.
    :param valiters: Critic trees per batch.
    :param valstep: What a critic tree's least-squares step is multiplied by.
    :param decay: Older critic trees are scaled by this before each new one.
    :param max_trees: The policy's budget; past it, the lightest trees are folded into the rest.
    :param max_critic_trees: The same for the critic.
    :param depth: Tests per tree.
    :param minleaf: A node with fewer rows keeps its parent's value.
    :param minleaf_fraction: The same, as a share of the parent's rows.
    :param minibatch: The share of the rows that chooses a tree's tests. Leaves use them all.
    :param feature_fraction: The share of the columns that a tree may test.
    :param criterion: How a policy tree's tests are scored and its leaves are set.
    :param sign: Policy leaves keep only their sign.
    :param l2: Damps the leaves that few rows reach.
    :param parent_weight: Above 0, such leaves are drawn to their parent node with this weight,
        and `l2` only chooses the tests.
    :param n_bins: Quantile bins per column.
    :param n_pairs: Discovered feature pairs for the policy; the critic adds half as many.
    :param log_std_init: For Box actions, in units where the box is -1..1; None suits its size.
    :param log_std_drop: How far it falls, evenly, over the run. None learns it instead.
    """

    gamma: float
    gae_lambda: float
    reward_power: float
    step_size: Scheduled | None
    step_adaptation: float
    linear_step: float
    reweight_step: float
    valiters: int
    valstep: float
    decay: float
    max_critic_trees: int

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        n_steps: Count | None = None,
        replay_batches: Count = 4,
        gamma: Fraction = 0.99,
        gae_lambda: Fraction = 0.95,
        clip_range: Scheduled = 0.2,
        ent_coef: Scheduled = "lin_0.01",
        noise_hold: Scheduled = 0.0,
        reward_power: Fraction = 1.0,
        iters: Count = 12,
        step_size: Scheduled | None = None,
        step_adaptation: Annotated[float, Field(ge=1, le=2)] = 1.0,
        linear_step: NonNegative = 0.6,
        reweight_step: NonNegative = 0.0,
        valiters: Count = 12,
        valstep: Annotated[float, Field(gt=0, lt=2)] = 0.15,
        decay: Share = 1.0,
        max_trees: TreeCount = 4096,
        max_critic_trees: TreeCount = 256,
        depth: Depth = 6,
        minleaf: Count = 1,
        minleaf_fraction: Annotated[float, Field(ge=0, le=0.5)] = 0.0,
        minibatch: Share = 0.25,
        feature_fraction: Share = 1.0,
        criterion: GradientCriterion = "mse",
        sign: bool = False,
        l2: NonNegative = 20.0,
        parent_weight: NonNegative = 0.0,
        n_bins: BinCount = 32,
        n_pairs: CountOrZero = 16,
        log_std_init: LogStd | None = None,
        log_std_drop: Annotated[float, Field(ge=0, le=10)] | None = 1.0,
        stats_window_size: Count = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: Seed | None = None,
        device: Any = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        if iters > max_trees or valiters > max_critic_trees:
            raise ZooError("iters and valiters cannot exceed max_trees and max_critic_trees")
        super().__init__(policy, env)
        if self._now("noise_hold") >= 1:
            raise ZooError("noise_hold must be below 1, or the noise would never change")
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        super()._setup_model()
        n_features = len(self.policy.features)
        self.critic = ForestCritic(n_features, self.depth, self.max_critic_trees)
        self.critic_pair_finder = PairFinder(n_features)
        self.linear_fitter = LinearFitter(n_features)
        self._has_linear_part = self.linear_step > 0 and n_features <= _MAX_LINEAR_FEATURES
        self.recent: Rollout | None = None
        self._noise: np.ndarray | None = None
        if self.step_size is None:
            # Not to 0: many short calls of `learn` spend nearly all their time at the end.
            start = 0.15 if isinstance(self.policy.head, GaussianHead) else 0.4
            self.step_size = LinearSchedule(start, start / 4, 1)
        self.scalars = {"advantage_scale": 0.0, "step_factor": 1.0}

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "pair_finder", "critic", "critic_pair_finder", "linear_fitter"], []

    def get_memory(self) -> dict[str, Any]:
        recent = self.recent and vars(self.recent)
        own = {"recent": recent, "critic": self.critic.get_memory(), "noise": self._noise}
        return super().get_memory() | own

    def set_memory(self, memory: dict[str, Any]) -> None:
        super().set_memory(memory)
        self.critic.set_memory(memory["critic"])
        self.recent = memory["recent"] and self._checked_rollout(memory["recent"])
        if (noise := memory.get("noise")) is not None:
            self._noise = np.array(noise, np.float32).reshape(
                self.n_envs, self.policy.head.n_outputs
            )

    def _on_env_reset(self) -> None:
        self.recent = self._noise = None

    def _draw_noise(self) -> np.ndarray:
        noise, hold = super()._draw_noise(), self._now("noise_hold")
        if hold and self._noise is not None:
            noise = np.where(self.rng.random((self.n_envs, 1)) < hold, self._noise, noise)
        self._noise = noise
        return noise

    def _update(self, newest: Rollout) -> None:
        steps = self.recent = newest.after(self.recent, self.replay_batches * len(newest))
        x, n_new = rows(steps.features), newest.rewards.size
        start = self.policy.head.derivatives(rows(steps.outputs), rows(steps.actions))

        # Replayed steps count for less where the policy has since moved away from their action.
        weights = np.exp(np.minimum(start.log_prob - rows(steps.log_probs), 0))
        values, next_values = self.critic.evaluate(steps, n_new)
        traces = weights.reshape(values.shape)
        ends = (steps.terminated, steps.ended)
        rewards = np.sign(steps.rewards) * np.abs(steps.rewards) ** self.reward_power
        estimates = rows(
            gae(rewards, values, next_values, *ends, self.gamma, self.gae_lambda, traces)
        )
        errors = (weights * estimates).astype(np.float32)[:, None]
        advantages = self._normalized(
            weights * (estimates - np.average(estimates, weights=weights))
        )

        critic_pairs = self.critic_pair_finder.propose(
            x[-n_new:], errors[-n_new:], self.n_pairs // 2, self.rng
        )
        data = self._bin(x, advantages[-n_new:, None] * start.score[-n_new:], critic_pairs)
        linear = self.linear_fitter if self._has_linear_part else None
        if linear:
            linear.use_rows(x)
        options = self._tree_options()._replace(criterion="mse", sign=False)
        settings = (
            self.valiters,
            self.valstep,
            self.decay,
            np.random.default_rng(self.rng.integers(2**63)),
        )
        run_both(
            partial(self._improve_policy, steps, data, start, advantages),
            partial(self.critic.fit, x, data, errors, linear, options, *settings),
            work=data.bins.size,
        )
        self.pair_finder.credit(self.policy.forest.columns[-self.iters :])
        self.critic_pair_finder.credit(self.critic.forest.columns[-self.valiters :])
        self._update_log_std(advantages[:, None], start.score, self._now("ent_coef"))
        predicted = rows(values)[-n_new:]
        self.logger.record("train/value_loss", float(np.mean(estimates[-n_new:] ** 2)))
        self.logger.record(
            "train/explained_variance",
            explained_variance(predicted, predicted + estimates[-n_new:]),
        )

    def _normalized(self, advantages: np.ndarray) -> np.ndarray:
        """The scale may only shrink slowly: once a task is solved, what remains is noise."""
        scale = max(float(advantages.std()), _SCALE_MEMORY * self.scalars["advantage_scale"])
        self.scalars["advantage_scale"] = scale
        return (advantages / (scale or 1)).astype(np.float32)

    def _improve_policy(
        self, steps: Rollout, data: BinnedData, start: Derivatives, advantages: np.ndarray
    ) -> None:
        """Add this batch's trees, and keep `steps.outputs` equal to the forest's output."""
        head, forest = self.policy.head, self.policy.forest
        x, outputs, actions = rows(steps.features), rows(steps.outputs), rows(steps.actions)
        clip_range, ent_coef = self._now("clip_range"), self._now("ent_coef")
        step_size = self._now("step_size") * self.scalars["step_factor"]

        def climb() -> tuple[np.ndarray, Derivatives, np.ndarray]:
            now = head.derivatives(outputs, actions)
            ratios = np.exp(np.minimum(now.log_prob - start.log_prob, _MAX_LOG_RATIO))
            weights = clipped_surrogate_weights(ratios, advantages, clip_range)
            gradients = weights[:, None] * now.score + ent_coef * now.entropy_gradient
            if isinstance(head, GaussianHead):
                gradients -= _PULL_INTO_BOX * (outputs - outputs.clip(-1, 1))
            return gradients, now, ratios

        if self.reweight_step:
            reweight(forest, x, climb()[0] / head.output_scale, self.reweight_step)
        if self.budget.make_room(self.iters, x, self.rng) or self.reweight_step:
            outputs[:] = forest.predict(x)
        for _ in range(self.iters):
            if self._has_linear_part:
                targets = climb()[0] * (self.linear_step * step_size * head.output_scale)
                bias, slopes, fitted = self.linear_fitter.fit(targets)
                forest.add_linear(bias, slopes)
                outputs += fitted
            gradients, now, ratios = climb()
            tree, leaf_of_row = grow_tree(
                data, gradients, now.fisher, self._tree_options(), self.rng
            )
            forest.add(tree.scaled(step_size * head.output_scale))
            outputs += forest.leaves[-1].take(leaf_of_row, axis=0)

        _, now, final_ratios = climb()
        before, after = (
            clipped_surrogate(each, advantages, clip_range) for each in (ratios, final_ratios)
        )
        factor = self.scalars["step_factor"] * self.step_adaptation ** (1 if after > before else -1)
        self.scalars["step_factor"] = min(max(factor, 0.01), 4.0)
        self._log_policy_update(final_ratios, now, after, step_size)

    def _log_policy_update(
        self, ratios: np.ndarray, now: Derivatives, objective: float, step_size: float
    ) -> None:
        record = self.logger.record
        record("train/approx_kl", float(np.mean(ratios - 1 - np.log(ratios + 1e-30))))
        record("train/clip_fraction", float(np.mean(np.abs(ratios - 1) > self._now("clip_range"))))
        record("train/entropy_loss", -float(now.entropy.mean()))
        record("train/policy_gradient_loss", -objective)
        record("train/step_size", step_size)
        record("train/n_trees", len(self.policy.forest))
