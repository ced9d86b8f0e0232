"""PPO with one boosted forest as the policy and another as the critic."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from stable_baselines3.common.utils import LinearSchedule, explained_variance

from zoo.algos.forests.base import Minibatch
from zoo.algos.forests.boosting import BoostingAlgorithm
from zoo.algos.forests.critic import ForestCritic
from zoo.algos.forests.ppo_objective import PPOObjective, Slope
from zoo.algos.options import Count, EntCoef, Fraction, NonNegative, Scheduled, Share, with_options
from zoo.errors import ZooError
from zoo.kernels import run_both
from zoo.learning.batch import Batch
from zoo.learning.clock import EpisodeClock
from zoo.learning.load_checks import checked_batch
from zoo.learning.transforms import RewardCap
from zoo.maths.returns import VTrace, v_trace
from zoo.trees.binning import BinnedData
from zoo.trees.growing import TreeOptions, grow_tree
from zoo.trees.linear import LinearFitter
from zoo.trees.pairs import PairFinder
from zoo.trees.pruning import reweight

_MAX_LINEAR_FEATURES = 512  # the linear part's cost grows with their square
_SCALE_MEMORY = 0.97


class _InPlay(BoostingAlgorithm):
    """What ForestPPO holds of the episodes in progress."""

    recent: Batch | None
    _noise: np.ndarray | None
    _ages: np.ndarray


@with_options
class ForestPPO(_InPlay):
    """Each batch adds trees fitted to the gradient of PPO's clipped objective (docs/forests.md)."""

    instead_of: ClassVar[dict[str, str]] = BoostingAlgorithm.instead_of | {
        "n_epochs": "iters, the policy trees per batch",
        "vf_coef": "valstep, which scales each critic tree",
        "buffer_size": "replay_batches",
    }

    replay_batches: Annotated[Count, "An update learns from this many of the latest batches."] = 4
    gae_lambda: Annotated[
        Fraction, "Trades the critic's bias (0) against the returns' variance (1)."
    ] = 0.95
    clip_range: Annotated[
        Scheduled, "How far an update may move an action's probability ratio from 1."
    ] = 0.2
    ent_coef: EntCoef = "lin_0.01"
    noise_hold: Annotated[
        Scheduled, "The chance that an env explores with the same noise as at its last step."
    ] = 0.0
    reward_power: Annotated[
        Fraction,
        "Rewards are raised to this and keep their sign. Below 1, rare large ones drown the rest "
        "less.",
    ] = 1.0
    iters: Annotated[Count, "Policy trees per batch."] = 12
    step_size: Annotated[
        Scheduled | None,
        "What a policy tree's leaves are multiplied by. None starts at 0.4 (0.15 with Box actions) "
        "and falls to a quarter of that.",
    ] = None
    linear_step: Annotated[
        NonNegative,
        "The linear part's step, as a multiple of `step_size`. 0 gives trees alone, and so do more "
        "than 512 features.",
    ] = 0.6
    valiters: Annotated[Count, "Critic trees per batch."] = 12
    valstep: Annotated[
        float, Field(gt=0, lt=2), "What a critic tree's least-squares step is multiplied by."
    ] = 0.15
    max_critic_trees: Annotated[int, Field(ge=8), "As `max_trees`, for the critic."] = 256
    minibatch: Minibatch = 0.25
    parent_weight: Annotated[
        NonNegative,
        "Above 0, leaves that few rows reach are drawn to their parent node with this weight, and "
        "`l2` only chooses the tests.",
    ] = 0.0
    log_std_drop: Annotated[
        Annotated[float, Field(ge=0, le=10)] | None,
        "How far `log_std` falls, evenly, over the run. None learns it instead.",
    ] = 1.0

    # From unixpickle/treeagent, and off by default.
    decay: Annotated[Share, "Older critic trees are scaled by this before each new one."] = 1.0
    step_adaptation: Annotated[
        float,
        Field(ge=1, le=2),
        "The step grows by this factor after a batch whose last tree still improved the "
        "objective, and shrinks by it otherwise. 1 turns that off.",
    ] = 1.0
    reweight_step: Annotated[
        NonNegative,
        "Re-weight the older policy trees by gradient with this step, and prune those whose "
        "weight turns negative. 0 turns that off.",
    ] = 0.0

    def _update(self, newest: Batch) -> None:
        head, n_new = self.policy.head, newest.n_rows
        batch = self._with_recent(newest)
        x, actions = batch.rows("features"), batch.rows("actions")

        # 1. Advantages. Replayed steps count for less where the policy has since moved away.
        start = head.derivatives(batch.rows("outputs"), actions, batch.masks)
        values, next_values = self.clock.added_to(*self.critic.evaluate(batch, n_new), batch)
        trace = v_trace(
            rewards=np.sign(batch["rewards"]) * np.abs(batch["rewards"]) ** self.reward_power,
            values=values,
            next_values=next_values,
            terminated=batch["terminated"],
            ended=batch.ended,
            gamma=self.gamma,
            gae_lambda=self.gae_lambda,
            log_ratios=start.log_prob.reshape(values.shape) - batch["log_probs"],
        )
        advantages = self._scaled(trace.advantages)
        errors = self.clock.fit(batch, trace.errors).astype(np.float32)[:, None]

        # 2. Boost the policy on the clipped objective, and the critic on its errors.
        clip_range, ent_coef = self._now(self.clip_range), self._now(self.ent_coef)
        objective = PPOObjective(
            head, actions, batch.masks, start.log_prob, advantages, clip_range, ent_coef
        )
        data = self._columns(x, (advantages[:, None] * start.score)[-n_new:], errors[-n_new:])
        critic_rng = np.random.default_rng(self.rng.integers(2**63))
        run_both(
            lambda: self._boost_policy(x, batch.rows("outputs"), data, objective),
            lambda: self._boost_critic(x, errors, data, critic_rng),
            work=data.bins.size,
        )

        # 3. The noise of Box actions.
        if self.log_std_drop is None:
            self._learn_log_std(advantages[:, None], start.score, ent_coef)
        else:
            progress = 1 - self._current_progress_remaining
            head.log_std[:] = head.log_std_init - self.log_std_drop * progress
        self._log_critic(values.ravel()[-n_new:], trace)

    def _boost_policy(
        self, x: np.ndarray, outputs: np.ndarray, data: BinnedData, objective: PPOObjective
    ) -> None:
        """Add this batch's trees, and keep `outputs` equal to the forest's output on `x`."""
        forest, options = self.policy.forest, self._tree_options()
        step_size = self._now(self.step_size or 0) * self.scalars["step_factor"]
        step = step_size * self.policy.head.output_scale
        self._prune(x, outputs, objective)
        for _ in range(self.iters):
            if self._linear:
                gradients = objective.slope(outputs).gradients
                outputs += self._linear.boost(forest, self.linear_step * step * gradients)
            slope = objective.slope(outputs)
            tree, leaf = grow_tree(data, slope.gradients, slope.terms.fisher, options, self.rng)
            forest.add(tree.scaled(step))
            outputs += forest.leaves[-1].take(leaf, axis=0)
        self.pair_finder.credit(forest.columns[-self.iters :])
        self._review(objective, slope, objective.slope(outputs), step_size)

    def _boost_critic(
        self, x: np.ndarray, errors: np.ndarray, data: BinnedData, rng: np.random.Generator
    ) -> None:
        self.critic.fit(
            x,
            errors,
            data,
            self._linear,
            options=self._tree_options(),
            n_trees=self.valiters,
            step=self.valstep,
            decay=self.decay,
            rng=rng,
        )
        self.critic_pair_finder.credit(self.critic.forest.columns[-self.valiters :])

    def _with_recent(self, newest: Batch) -> Batch:
        newest, self._ages = self.clock.with_ages(newest, self._ages)
        newest, was_misled = self.reward_cap(newest)
        if was_misled:
            self.critic.forest.clear()
            self.clock.values[:] = 0
            self.recent, self.scalars["advantage_scale"] = None, 0.0
        self.recent = newest.after(self.recent, self.replay_batches * len(newest))
        return self.recent

    def _scaled(self, advantages: np.ndarray) -> np.ndarray:
        """The scale may only shrink slowly: once a task is solved, what remains is noise."""
        scale = max(float(advantages.std()), _SCALE_MEMORY * self.scalars["advantage_scale"])
        self.scalars["advantage_scale"] = scale
        return (advantages / (scale or 1)).astype(np.float32)

    def _columns(self, x: np.ndarray, gradients: np.ndarray, errors: np.ndarray) -> BinnedData:
        """What both forests may test. The critic adds half as many pairs of its own."""
        if self._linear:
            self._linear.use_rows(x)
        newest = x[-len(errors) :]
        pairs = self.critic_pair_finder.propose(newest, errors, self.n_pairs // 2, self.rng)
        return self._bin(x, gradients, pairs)

    def _prune(self, x: np.ndarray, outputs: np.ndarray, objective: PPOObjective) -> None:
        if self.reweight_step:
            gradients = objective.slope(outputs).gradients / self.policy.head.output_scale
            reweight(self.policy.forest, x, gradients, self.reweight_step)
        if self.budget.make_room(self.iters, x, self.rng) or self.reweight_step:
            outputs[:] = self.policy.forest.predict(x)

    def _review(self, objective: PPOObjective, before: Slope, after: Slope, step: float) -> None:
        """Log the update, and adapt the step to whether the last tree still helped."""
        if self.step_adaptation > 1:
            has_helped = objective.surrogate(after) > objective.surrogate(before)
            factor = self.scalars["step_factor"] * self.step_adaptation ** (1 if has_helped else -1)
            self.scalars["step_factor"] = min(max(factor, 0.01), 4.0)
        own = {"step_size": step, "n_trees": len(self.policy.forest)}
        for name, value in (objective.diagnostics(after) | own).items():
            self.logger.record(f"train/{name}", value)

    def _log_critic(self, values: np.ndarray, trace: VTrace) -> None:
        errors = trace.unweighted[-len(values) :]
        self.logger.record("train/value_loss", float(np.mean(errors**2)))
        self.logger.record("train/explained_variance", explained_variance(values, values + errors))

    def _check_options(self) -> None:
        if self.iters > self.max_trees or self.valiters > self.max_critic_trees:
            raise ZooError("iters and valiters cannot exceed max_trees and max_critic_trees")

    def _setup_model(self) -> None:
        if self._now(self.noise_hold) >= 1:
            raise ZooError("noise_hold must be below 1, or the noise would never change")
        super()._setup_model()
        n_features = len(self.policy.features)
        self.critic = ForestCritic(n_features, self.depth, self.max_critic_trees)
        self.critic_pair_finder = PairFinder(n_features)
        self.linear_fitter, self.reward_cap = LinearFitter(n_features), RewardCap()
        has_linear_part = self.linear_step > 0 and n_features <= _MAX_LINEAR_FEATURES
        self._linear = self.linear_fitter if has_linear_part else None
        self.clock = EpisodeClock()
        self._on_env_reset()
        if self.step_size is None:
            start = 0.15 if self.policy.head.n_means else 0.4
            self.step_size = LinearSchedule(start, start / 4, 1)
        self.scalars = {"advantage_scale": 0.0, "step_factor": 1.0}

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        own = ["critic", "critic_pair_finder", "linear_fitter", "reward_cap", "clock"]
        return [*super()._get_torch_save_params()[0], *own], []

    def _tree_options(self) -> TreeOptions:
        return super()._tree_options()._replace(parent_weight=self.parent_weight)

    def _values(self, observations: Any, action_masks: Any) -> np.ndarray:
        return self.critic.forest.predict(self.policy.features(observations))[:, 0]

    def _draw_noise(self) -> np.ndarray:
        noise, hold = super()._draw_noise(), self._now(self.noise_hold)
        if hold and self._noise is not None:
            noise = np.where(self.rng.random((self.n_envs, 1)) < hold, self._noise, noise)
        self._noise = noise
        return noise

    def _on_env_reset(self) -> None:
        self.recent = self._noise = None
        self._ages = np.zeros(self.n_envs, np.int64)

    def memory_needed(self, total_timesteps: int, n_kept: int = 1, new_trees: int = 1) -> float:
        return super().memory_needed(total_timesteps, self.replay_batches, self.iters)

    def get_memory(self) -> dict[str, Any]:
        recent = self.recent and vars(self.recent)
        own = {"recent": recent, "critic": self.critic.get_memory(), "noise": self._noise}
        return super().get_memory() | own | {"ages": self._ages}

    def set_memory(self, memory: dict[str, Any]) -> None:
        super().set_memory(memory)
        self.critic.set_memory(memory["critic"])
        self.recent = memory["recent"] and checked_batch(memory["recent"], self.policy, self.n_envs)
        self._ages = np.resize(memory.get("ages", 0), self.n_envs).astype(np.int64)
        if (noise := memory.get("noise")) is not None:
            self._noise = np.array(noise, np.float32).reshape(self.n_envs, -1)
