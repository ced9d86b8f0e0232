"""PPO with a boosted forest as the policy."""

from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from stable_baselines3.common.utils import LinearSchedule, explained_variance

from zoo.algos.forests import trust
from zoo.algos.forests.base import Minibatch
from zoo.algos.forests.boosting import BoostingAlgorithm
from zoo.algos.forests.cloning import clone
from zoo.algos.forests.critic import ForestCritic
from zoo.algos.forests.network_critic import NetworkCritic
from zoo.algos.forests.novelty import Novelty, count_events
from zoo.algos.forests.ppo_objective import PPOObjective, Slope
from zoo.algos.options import (
    Count,
    EntCoef,
    Fraction,
    Gamma,
    NonNegative,
    Scheduled,
    Share,
    with_options,
)
from zoo.errors import ZooError
from zoo.kernels import run_both
from zoo.learning.batch import Batch
from zoo.learning.clock import EpisodeClock
from zoo.learning.load_checks import checked_batch
from zoo.learning.transforms import RewardCap
from zoo.maths.returns import VTrace, v_trace
from zoo.policies.heads import Masks
from zoo.trees.binning import BinnedData
from zoo.trees.growing import TreeOptions, grow_tree
from zoo.trees.linear import LinearFitter
from zoo.trees.pairs import PairFinder
from zoo.trees.pruning import reweight
from zoo.trees.tables import TableFitter

_MAX_LINEAR_FEATURES = 512  # for the linear part, and for a network as the default critic
_SCALE_MEMORY = 0.97
_NORMAL_SPREAD = 1.25  # a normal distribution's, over its mean size
_CRITIC_FIRST_UPDATES, _GENTLE_SHARE = 6, 0.4
_HOLD_IF_MISLED = 0.9
_CRITIC_SAMPLES_PER_STEP, _LEAST_PACE = 12, 0.1
_FOREST_CRITIC = {"valiters": 12, "valstep": 0.15, "max_critic_trees": 256, "decay": 1.0}
_L2, _L2_PER_NOISY_ROW, _TABLE_L2 = 20.0, 0.06, 1.0
_STEADY_SHARE = 0.7
_EVENTS_TO_TEACH = 20
_EVENT_MEMORY, _EVENTS_PER_EPISODE = 0.8, 0.3  # at so many, the rewards can teach by themselves


class _InPlay(BoostingAlgorithm):
    """What ForestPPO holds of the episodes in progress."""

    recent: Batch | None
    _noise: np.ndarray | None
    _ages: np.ndarray
    _noise_share: float = 0.0
    _novelty: Novelty | None
    critic: ForestCritic | NetworkCritic


@with_options
class ForestPPO(_InPlay):
    """Each batch adds trees fitted to the gradient of PPO's clipped objective (docs/forests.md)."""

    instead_of: ClassVar[dict[str, str]] = BoostingAlgorithm.instead_of | {
        "n_epochs": "iters, the policy trees per batch",
        "vf_coef": "nothing: the critic shares no weights with the policy",
        "buffer_size": "replay_batches",
    }
    most_flags: ClassVar[int | None] = 64

    replay_batches: Annotated[Count, "An update learns from this many of the latest batches."] = 4
    gamma: Gamma = 0.995
    gae_lambda: Annotated[
        Fraction | None,
        "Trades the critic's bias (0) against the returns' variance (1). None follows how well "
        "the critic holds up, or is 0.95 with a forest as the critic.",
    ] = None
    clip_range: Annotated[
        Scheduled, "How far an update may move an action's probability ratio from 1."
    ] = 0.2
    ent_coef: EntCoef = "lin_0.003"
    novelty: Annotated[
        Scheduled, "Weight of the bonus for rare states, which lasts while rewards are rare."
    ] = "lin_1.0"
    noise_hold: Annotated[
        Scheduled | None,
        "The chance that an env explores with the same noise as at its last step. None is 0, "
        "unless the critic has proved misleading and the actions are a Box.",
    ] = None
    reward_power: Annotated[
        Fraction,
        "Rewards are raised to this and keep their sign. Below 1, rare large ones drown the rest "
        "less.",
    ] = 1.0
    iters: Annotated[Count, "Policy trees per batch."] = 12
    step_size: Annotated[
        Scheduled | None,
        "What a policy tree's leaves are multiplied by. None starts at 0.5 (with Box actions 0.3, "
        "or 0.17 with long traces) and falls to a tenth of that.",
    ] = None
    linear_step: Annotated[
        NonNegative,
        "The linear part's step, as a multiple of `step_size`. 0 gives trees alone, and so do more "
        "than 512 features.",
    ] = 1.2
    critic_type: Annotated[
        Literal["network", "forest"] | None,
        "None is a forest if one of its options is set, if most of the first batch's rewards are "
        "equal, or with over 512 features or a category of over 64 values; otherwise a network.",
    ] = None
    valiters: Annotated[Count | None, "A forest critic's trees per batch; None is 12."] = None
    valstep: Annotated[
        Annotated[float, Field(gt=0, lt=2)] | None,
        "What a critic tree's least-squares step is multiplied by; None is 0.15.",
    ] = None
    max_critic_trees: Annotated[
        Annotated[int, Field(ge=8)] | None, "As `max_trees`, for a forest critic; None is 256."
    ] = None
    minibatch: Minibatch = 0.25
    l2: Annotated[  # type: ignore[assignment]
        NonNegative | None,
        "Damps the leaves that few rows reach. None is 20, and more where rewards are mostly luck.",
    ] = None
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
    decay: Annotated[Share | None, "Older critic trees are scaled by this before each new one."] = (
        None
    )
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

    def start_gently(self) -> None:
        """Keep what is about to be cloned: the critic learns first, and unset options go easy."""
        head = self.policy.head
        self.scalars["critic_only_until"] = self._n_updates + _CRITIC_FIRST_UPDATES
        if self.step_size is None:
            self.step_size = self._default_steps(_GENTLE_SHARE)
        self.scalars["was_taught"] = 1.0
        if self.log_std_init is None and "log_std_init" not in self.policy_kwargs:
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
            advantages = np.float32(bool(self.scalars["events"]) * advantages + weight * bonus)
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

        # 3. The noise of Box actions.
        if self.log_std_drop is None:
            self._learn_log_std(advantages[:, None], start.score, ent_coef)
        else:
            progress = 1 - self._current_progress_remaining
            head.log_std[:] = head.log_std_init - self.log_std_drop * progress
        self._log_critic(values.ravel()[-n_new:], for_critic)

    def _traces(
        self,
        batch: Batch,
        values: np.ndarray,
        next_values: np.ndarray,
        log_ratios: np.ndarray,
        score: np.ndarray,
    ) -> tuple[VTrace, VTrace]:
        """The critic's and the policy's, which differ unless `gae_lambda` is set."""
        rewards = np.sign(batch["rewards"]) * np.abs(batch["rewards"]) ** self.reward_power
        steps = (rewards, values, next_values, batch["terminated"], batch.ended)
        trace_at = partial(v_trace, *steps, self.gamma, log_ratios=log_ratios)
        if self.gae_lambda is not None:
            return (trace := trace_at(self.gae_lambda)), trace
        self._noise_share = trust.noise_share(rewards.ravel(), trace_at(0).unweighted)
        self.logger.record("train/reward_noise", self._noise_share)
        can_end = bool(self.scalars["can_end"] or batch["terminated"].any())
        self.scalars["can_end"], doubt = float(can_end), self.scalars["doubt"]
        is_tested = not (can_end or self.scalars["critic_only_until"])
        if is_tested and trust.is_undecided(doubt, self._n_updates):
            compared = (trace_at(each).advantages for each in trust.COMPARED_LAMBDAS)
            share = trust.confirmed_share(batch.rows("features"), score, *compared)
            self.scalars["doubt"] = trust.with_evidence(doubt, share)
        self.logger.record("train/doubt", doubt)
        for_critic, for_policy = trust.lambdas(doubt, self._noise_share, can_end)
        return trace_at(for_critic), trace_at(for_policy)

    def _novelty_weight(self, newest: Batch) -> float:
        if self.scalars["was_taught"] or not (weight := self._now(self.novelty)):
            return 0
        counts = {"events": count_events(newest, self.policy.head), "episodes": newest.ended.sum()}
        for name, count in counts.items():
            self.scalars[name] = _EVENT_MEMORY * self.scalars[name] + float(count)
        enough = _EVENTS_PER_EPISODE * max(self.scalars["episodes"], 1)
        # For good: a pole that no longer falls gives no events either.
        self.scalars["was_taught"] = float(self.scalars["events"] >= max(enough, _EVENTS_TO_TEACH))
        weight *= max(0, 1 - self.scalars["events"] / enough)
        self.logger.record("train/novelty", weight)
        return weight

    def _new_novelty(self) -> Novelty:
        return Novelty(len(self.policy.features), np.random.default_rng(0))

    def _boost_policy(
        self, x: np.ndarray, outputs: np.ndarray, data: BinnedData, objective: PPOObjective
    ) -> None:
        """Add this batch's trees, and keep `outputs` equal to the forest's output on `x`."""
        if self._n_updates < self.scalars["critic_only_until"]:
            return
        forest, options = self.policy.forest, self._tree_options()
        step_size = (
            self._now(self._default_steps() if self.step_size is None else self.step_size)
            * self.scalars["step_factor"]
        )
        step = step_size * self.policy.head.output_scale
        self._prune(x, outputs, objective)
        tables = TableFitter(forest.tables, x)
        for _ in range(self.iters):
            if len(forest.tables):
                slope = objective.slope(outputs)
                outputs += tables.boost(step * slope.gradients, slope.terms.fisher, _TABLE_L2)
            if self._linear:
                gradients = objective.slope(outputs).gradients
                outputs += self._linear.boost(forest, self.linear_step * step * gradients)
            slope = objective.slope(outputs)
            tree, leaf = grow_tree(data, slope.gradients, slope.terms.fisher, options, self.rng)
            forest.add(tree.scaled(step))
            outputs += forest.leaves[-1].take(leaf, axis=0)
        self.pair_finder.credit(forest.columns[-self.iters :])
        self._review(objective, slope, objective.slope(outputs), step_size)

    def _default_steps(self, share: float = 1.0) -> LinearSchedule:
        """With Box actions, only a network's short traces are quiet enough for the longer step."""
        is_quiet = self.critic_type != "forest" and not self.scalars["can_end"]
        start = share * (0.5 if not self.policy.head.n_means else 0.3 if is_quiet else 0.17)
        return LinearSchedule(start, start / 10, 1)

    def _fit_critic(
        self,
        x: np.ndarray,
        values: np.ndarray,
        errors: np.ndarray,
        n_new: int,
        data: BinnedData,
        rng: np.random.Generator,
    ) -> None:
        if isinstance(self.critic, NetworkCritic):
            # As the policy settles, a slower critic averages over more of the rewards' noise.
            pace = max(self._current_progress_remaining ** (0.5 + self._noise_share), _LEAST_PACE)
            n_samples = round(_CRITIC_SAMPLES_PER_STEP * (1 - 0.7 * self._noise_share) * n_new)
            self.critic.fit(x, values, errors, n_samples, rng, pace)
            return
        assert self.valiters and self.valstep and self.decay
        self.critic.fit(
            x,
            errors.astype(np.float32)[:, None],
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
            self.critic.clear()
            self.clock.values[:] = 0
            self.recent, self.scalars["advantage_scale"] = None, 0.0
        self.recent = newest.after(self.recent, self.replay_batches * len(newest))
        return self.recent

    def _scaled(self, advantages: np.ndarray) -> np.ndarray:
        """The scale may only shrink slowly: once a task is solved, what remains is noise."""
        spread = float(advantages.std())
        if (
            not self.policy.head.n_logits
        ):  # or a few falls would shrink every step that a gait needs
            spread = max(spread / 3, _NORMAL_SPREAD * float(np.abs(advantages).mean()))
        scale = max(spread, _SCALE_MEMORY * self.scalars["advantage_scale"])
        self.scalars["advantage_scale"] = scale
        return (advantages / (scale or 1)).astype(np.float32)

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

    def _log_critic(self, values: np.ndarray, trace: VTrace) -> None:
        errors = trace.unweighted[-len(values) :]
        self.logger.record("train/value_loss", float(np.mean(errors**2)))
        self.logger.record("train/explained_variance", explained_variance(values, values + errors))

    def _check_options(self) -> None:
        given = self._forest_critic_options()
        if given and self.critic_type == "network":
            raise ZooError(f"{next(iter(given))} is for a forest as the critic, not a network")
        critic = _FOREST_CRITIC | given
        if self.iters > self.max_trees or critic["valiters"] > critic["max_critic_trees"]:
            raise ZooError("iters and valiters cannot exceed max_trees and max_critic_trees")

    def _forest_critic_options(self) -> dict[str, Any]:
        return {name: value for name in _FOREST_CRITIC if (value := getattr(self, name))}

    def _choose_critic(self, rewards: np.ndarray) -> None:
        """Where rewards seldom vary, values hang on rare events: trees remember those better."""
        is_steady = np.mean(rewards == np.median(rewards)) >= _STEADY_SHARE
        self.critic_type = "forest" if is_steady else "network"
        if is_steady:
            self.critic = self._new_critic()

    def _new_critic(self) -> ForestCritic | NetworkCritic:
        features, given = self.policy.features, self._forest_critic_options()
        wants_trees = given or features.codes or len(features) > _MAX_LINEAR_FEATURES
        self.critic_type = self.critic_type or ("forest" if wants_trees else None)
        if self.critic_type != "forest":
            return NetworkCritic(len(features), self.rng)
        vars(self).update(options := _FOREST_CRITIC | given)
        self.gae_lambda = 0.95 if self.gae_lambda is None else self.gae_lambda
        return ForestCritic(len(features), features.codes, self.depth, options["max_critic_trees"])

    def _setup_model(self) -> None:
        if self._now(self.noise_hold or 0) >= 1:
            raise ZooError("noise_hold must be below 1, or the noise would never change")
        super()._setup_model()
        n_features = len(self.policy.features)
        self.critic = self._new_critic()
        self._novelty = None
        self.critic_pair_finder = PairFinder(n_features)
        self.linear_fitter, self.reward_cap = LinearFitter(n_features), RewardCap()
        has_linear_part = self.linear_step > 0 and n_features <= _MAX_LINEAR_FEATURES
        self._linear = self.linear_fitter if has_linear_part else None
        self.clock = EpisodeClock()
        self._on_env_reset()
        counts = [
            "advantage_scale",
            "events",
            "episodes",
            "was_taught",
            "can_end",
            "doubt",
            "critic_only_until",
        ]
        self.scalars = dict.fromkeys(counts, 0.0) | {"step_factor": 1.0}

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        own = ["critic", "critic_pair_finder", "linear_fitter", "reward_cap", "clock"]
        return [*super()._get_torch_save_params()[0], *own], []

    def _tree_options(self) -> TreeOptions:
        l2 = self.l2
        if l2 is None:
            l2 = _L2 + _L2_PER_NOISY_ROW * self._noise_share * (
                self.recent.n_rows if self.recent else 0
            )
        return super()._tree_options()._replace(l2=l2, parent_weight=self.parent_weight)

    def set_parameters(self, load_path_or_dict: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(load_path_or_dict, dict):
            load_path_or_dict = type(self).load(load_path_or_dict).get_parameters()
        if self.critic_type is None and "columns" in load_path_or_dict.get("critic", {}):
            self.critic_type = "forest"
            self.critic = self._new_critic()
        super().set_parameters(load_path_or_dict, *args, **kwargs)

    def _values(self, observations: Any, action_masks: Any) -> np.ndarray:
        return self.critic.predict(self.policy.features(observations))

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
