"""PPO with a boosted forest as the policy."""

from typing import Any

import numpy as np
from stable_baselines3.common.utils import LinearSchedule

from zoo.algos.forests import trust
from zoo.algos.forests.cloning import clone
from zoo.algos.forests.critic import ForestCritic
from zoo.algos.forests.judging import MAX_DENSE_FEATURES, Judging
from zoo.algos.forests.noise import affordable_log_std, sharpening
from zoo.algos.forests.ppo_objective import PPOObjective, Slope
from zoo.algos.options import with_options
from zoo.errors import ZooError
from zoo.kernels import run_both
from zoo.learning.batch import Batch
from zoo.learning.clock import EpisodeClock
from zoo.learning.load_checks import checked_batch
from zoo.learning.transforms import RewardCap
from zoo.policies.heads import Masks
from zoo.trees.binning import BinnedData
from zoo.trees.growing import TreeOptions, grow_tree
from zoo.trees.linear import LinearFitter
from zoo.trees.pairs import PairFinder
from zoo.trees.pruning import reweight
from zoo.trees.tables import TableFitter

_CRITIC_FIRST_UPDATES, _GENTLE_SHARE = 6, 0.4
_HOLD_IF_MISLED = 0.9
_L2, _L2_PER_NOISY_ROW, _TABLE_L2 = 20.0, 0.06, 1.0


@with_options
class ForestPPO(Judging):
    """Each batch adds trees fitted to the gradient of PPO's clipped objective (docs/forests.md)."""

    def start_gently(self) -> None:
        """Keep what is about to be cloned: the critic learns first, and unset options go easy."""
        head = self.policy.head
        self.scalars["critic_only_until"] = self._n_updates + _CRITIC_FIRST_UPDATES
        if self.step_size is None:
            self.step_size = self._default_steps(_GENTLE_SHARE)
        self.scalars["was_taught"] = 1.0
        if not self._is_first_noise_set():
            head.log_std[:] = self.log_std_init = head.log_std_init = head.log_std_init - 1

    def clone(self, x: np.ndarray, samples: np.ndarray, masks: Masks, n_trees: int) -> None:
        """Add trees that make the head's `samples` likelier at the features `x`."""
        n_trees = min(n_trees, self.max_trees)
        self.budget.make_room(n_trees, x, self.rng)
        clone(self.policy, self._linear, x, samples, masks, n_trees, self.rng)

    def _update(self, newest: Batch) -> None:
        head, n_new = self.policy.head, newest.n_rows
        if self.critic_type is None:
            self._choose_critic(newest.rows("rewards"))
        batch = self._with_recent(newest)
        x, actions = batch.rows("features"), batch.rows("actions")

        # 1. Advantages. Replayed steps count for less where the policy has since moved away.
        start = head.derivatives(batch.rows("outputs"), actions, batch.masks)
        log_ratios = start.log_prob.reshape(len(batch), -1) - batch["log_probs"]
        own_values, next_values = self.critic.evaluate(batch, n_new)
        values, next_values = self.clock.added_to(own_values, next_values, batch)
        for_critic, for_policy = self._traces(batch, values, next_values, log_ratios, start.score)
        advantages = self._scaled(for_policy.advantages)
        if weight := self._novelty_weight(newest):
            self._novelty = self._novelty or self._new_novelty()
            bonus = self._novelty.advantages(batch, n_new, log_ratios, self.rng)
            advantages = (bool(self.scalars["events"]) * advantages + weight * bonus).astype("f4")
        errors = self.clock.fit(batch, for_critic.errors)

        # 2. Boost the policy on the clipped objective, and fit the critic to its errors.
        clip_range, ent_coef = self._now(self.clip_range), self._now(self.ent_coef)
        objective = PPOObjective(
            head, actions, batch.masks, start.log_prob, advantages, clip_range, ent_coef
        )
        data = self._columns(x, (advantages[:, None] * start.score)[-n_new:], errors[-n_new:])
        critic_rng = np.random.default_rng(self.rng.integers(2**63))
        run_both(
            lambda: self._boost_policy(x, batch.rows("outputs"), data, objective),
            lambda: self._fit_critic(x, own_values.ravel(), errors, n_new, data, critic_rng),
            work=data.bins.size,
        )

        # 3. How much it explores.
        if self.max_entropy is not None:
            self._sharpen(batch, self._now(self.max_entropy))
        elif self.log_std_drop is None:
            self._learn_log_std(advantages[:, None], start.score, ent_coef)
        elif head.n_means:
            self._set_noise(advantages[-n_new:], head.means(start.score)[-n_new:], bool(weight))
        self._log_critic(values.ravel()[-n_new:], for_critic)

    def _sharpen(self, batch: Batch, allowed_share: float) -> None:
        outputs, head = batch.rows("outputs"), self.policy.head
        factor = sharpening(head, outputs, batch.rows("actions"), batch.masks, allowed_share)
        self.policy.forest.scale(factor)
        outputs *= np.float32(factor)

    def _set_noise(self, advantages: np.ndarray, noise: np.ndarray, seeks_novelty: bool) -> None:
        head, remaining = self.policy.head, self._current_progress_remaining
        drop = self.log_std_drop
        fall = drop if isinstance(drop, int | float) else 1
        planned = head.log_std_init - fall * (1 - remaining)
        # While rewards are rare, or the critic misleads, noise seems only to cost.
        if drop != "auto" or seeks_novelty or trust.is_misled(self.scalars["doubt"]):
            head.log_std[:] = planned
            return
        earliness = 0 if self._is_first_noise_set() else remaining
        head.log_std[:] = affordable_log_std(head.log_std, planned, earliness, advantages, noise)

    def _is_first_noise_set(self) -> bool:
        return self.log_std_init is not None or "log_std_init" in self.policy_kwargs

    def _boost_policy(
        self, x: np.ndarray, outputs: np.ndarray, data: BinnedData, objective: PPOObjective
    ) -> None:
        """Add this batch's trees, and keep `outputs` equal to the forest's output on `x`."""
        if self._n_updates < self.scalars["critic_only_until"]:
            return
        forest, options = self.policy.forest, self._tree_options()
        schedule = self._default_steps() if self.step_size is None else self.step_size
        step_size = self._now(schedule) * self.scalars["step_factor"]
        step = step_size * self.policy.head.output_scale
        self._prune(x, outputs, objective)
        tables = TableFitter(forest.tables, x)
        for _ in range(self.iters):
            if len(forest.tables):
                slope = objective.slope(outputs)
                outputs += tables.boost(step * slope.gradients, slope.terms.fisher, _TABLE_L2)
            if self._linear:
                gradients = objective.slope(outputs).gradients
                outputs += self._linear.boost(forest, self._linear_step() * step * gradients)
            slope = objective.slope(outputs)
            tree, leaf = grow_tree(data, slope.gradients, slope.terms.fisher, options, self.rng)
            forest.add(tree.scaled(step))
            outputs += forest.leaves[-1].take(leaf, axis=0)
        self.pair_finder.credit(forest.columns[-self.iters :])
        self._review(objective, slope, objective.slope(outputs), step_size)

    def _linear_step(self) -> float:
        """A network's errors are smooth, so slopes would follow them until a softmax saturates."""
        default = 0.6 if self.critic_type == "network" and self.policy.head.n_logits else 1.2
        return default if self.linear_step is None else self.linear_step

    def _default_steps(self, share: float = 1.0) -> LinearSchedule:
        """With Box actions, only a network's short traces are quiet enough for the longer step."""
        is_quiet = self.critic_type != "forest" and not self.scalars["can_end"]
        start = share * (0.5 if not self.policy.head.n_means else 0.3 if is_quiet else 0.17)
        return LinearSchedule(start, start / 10, 1)

    def _with_recent(self, newest: Batch) -> Batch:
        newest, self._ages = self.clock.with_ages(newest, self._ages)
        newest, was_misled = self.reward_cap(newest)
        if was_misled:
            self.critic.clear()
            self.clock.values[:] = 0
            self.recent, self.scalars["advantage_scale"] = None, 0.0
        self.recent = newest.after(self.recent, self.replay_batches * len(newest))
        return self.recent

    def _columns(self, x: np.ndarray, gradients: np.ndarray, errors: np.ndarray) -> BinnedData:
        """What trees may test. A forest critic adds half as many pairs of its own."""
        if self._linear:
            self._linear.use_rows(x, self.policy.forest.slopes)
        n_pairs = self.n_pairs // 2 if self.critic_type == "forest" else 0
        column = errors.astype(np.float32)[:, None]
        pairs = self.critic_pair_finder.propose(x[-len(errors) :], column, n_pairs, self.rng)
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

    def _setup_model(self) -> None:
        if self._now(self.noise_hold or 0) >= 1:
            raise ZooError("noise_hold must be below 1, or the noise would never change")
        super()._setup_model()
        if self.max_entropy is not None and self.policy.head.n_means:
            raise ZooError("max_entropy is for choices; the noise of Box actions has log_std_drop")
        n_features = len(self.policy.features)
        self.critic = self._new_critic()
        self._novelty = None
        self.critic_pair_finder = PairFinder(n_features)
        self.linear_fitter, self.reward_cap = LinearFitter(n_features), RewardCap()
        has_linear_part = self.linear_step != 0 and n_features <= MAX_DENSE_FEATURES
        self._linear = self.linear_fitter if has_linear_part else None
        self.clock = EpisodeClock()
        self._on_env_reset()
        counts = "advantage_scale events episodes was_taught can_end doubt critic_only_until"
        self.scalars = dict.fromkeys(counts.split(), 0.0) | {"step_factor": 1.0}

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        own = ["critic", "critic_pair_finder", "linear_fitter", "reward_cap", "clock"]
        return [*super()._get_torch_save_params()[0], *own], []

    def _tree_options(self) -> TreeOptions:
        n_rows = self.recent.n_rows if self.recent else 0
        l2 = _L2 + _L2_PER_NOISY_ROW * self._noise_share * n_rows if self.l2 is None else self.l2
        return super()._tree_options()._replace(l2=l2, parent_weight=self.parent_weight)

    def _draw_noise(self) -> np.ndarray:
        noise, hold = super()._draw_noise(), self._now(self.noise_hold or 0)
        is_free = self.noise_hold is None and not self.policy.head.n_logits
        if is_free and trust.is_misled(self.scalars["doubt"]):
            hold = _HOLD_IF_MISLED * min(1, 2 * self._current_progress_remaining)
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
        own: dict[str, Any] = {"recent": recent, "noise": self._noise, "ages": self._ages}
        if isinstance(self.critic, ForestCritic):
            own["critic"] = self.critic.get_memory()
        return (
            super().get_memory() | own | {"novelty": self._novelty and self._novelty.get_memory()}
        )

    def set_memory(self, memory: dict[str, Any]) -> None:
        super().set_memory(memory)
        if isinstance(self.critic, ForestCritic):
            self.critic.set_memory(memory["critic"])
        if memory.get("novelty"):
            self._novelty = self._new_novelty()
            self._novelty.set_memory(memory["novelty"])
        self.recent = memory["recent"] and checked_batch(memory["recent"], self.policy, self.n_envs)
        self._ages = np.resize(memory.get("ages", 0), self.n_envs).astype(np.int64)
        if (noise := memory.get("noise")) is not None:
            self._noise = np.array(noise, np.float32).reshape(self.n_envs, -1)
