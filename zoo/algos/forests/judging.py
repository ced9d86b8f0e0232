"""How ForestPPO judges its steps: the critic, the traces, and the bonus for rare states."""

from functools import cache, partial
from typing import Any

import numpy as np
from stable_baselines3.common.utils import explained_variance

from zoo.algos.forests import trust
from zoo.algos.forests.critic import ForestCritic
from zoo.algos.forests.network_critic import NetworkCritic
from zoo.algos.forests.novelty import Novelty, count_events
from zoo.algos.forests.ppo_options import FOREST_CRITIC, PPOOptions
from zoo.learning.batch import Batch
from zoo.learning.transforms import with_balanced_losses
from zoo.maths.returns import VTrace, v_trace
from zoo.trees.binning import BinnedData
from zoo.trees.linear import LinearFitter
from zoo.trees.pairs import PairFinder

MAX_DENSE_FEATURES = 512  # for the linear part, and for a network as the default critic
_SCALE_MEMORY = 0.97
_NORMAL_SPREAD = 1.25  # a normal distribution's, over its mean size
_CRITIC_SAMPLES_PER_STEP, _LEAST_PACE = 12, 0.1
_STEADY_SHARE = 0.7
_EVENTS_TO_TEACH = 20
_EVENT_MEMORY, _EVENTS_PER_EPISODE = 0.8, 0.3  # at so many, the rewards can teach by themselves


class Judging(PPOOptions):
    """What it learns of the task is kept in `scalars`, and so saved with the model."""

    critic: ForestCritic | NetworkCritic
    critic_pair_finder: PairFinder
    recent: Batch | None
    _linear: LinearFitter | None
    _noise: np.ndarray | None
    _ages: np.ndarray
    _noise_share: float = 0.0
    _novelty: Novelty | None

    @property
    def discount(self) -> float:
        return trust.discount(self.scalars["doubt"]) if self.gamma is None else self.gamma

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
        if self.balance_losses:
            rewards = with_balanced_losses(rewards)
        steps = (rewards, values, next_values, batch["terminated"], batch.ended)
        trace_at = cache(partial(v_trace, *steps, self.discount, log_ratios=log_ratios))
        if self.gae_lambda is not None:
            return trace_at(self.gae_lambda), trace_at(self.gae_lambda)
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

    def _scaled(self, advantages: np.ndarray) -> np.ndarray:
        """The scale may only shrink slowly: once a task is solved, what remains is noise."""
        spread = float(advantages.std())
        if not self.policy.head.n_logits:  # or a few falls would shrink every step of a gait
            spread = max(spread / 3, _NORMAL_SPREAD * float(np.abs(advantages).mean()))
        scale = max(spread, _SCALE_MEMORY * self.scalars["advantage_scale"])
        self.scalars["advantage_scale"] = scale
        return (advantages / (scale or 1)).astype(np.float32)

    def _novelty_weight(self, newest: Batch) -> float:
        if self.scalars["was_taught"] or not (weight := self._now(self.novelty)):
            return 0
        counts = {"events": count_events(newest, self.policy.head), "episodes": newest.ended.sum()}
        for name, count in counts.items():
            self.scalars[name] = _EVENT_MEMORY * self.scalars[name] + float(count)
        enough = min(_EVENTS_PER_EPISODE * max(self.scalars["episodes"], 1), _EVENTS_TO_TEACH)
        # For good: a pole that no longer falls gives no events either.
        self.scalars["was_taught"] = float(self.scalars["events"] >= _EVENTS_TO_TEACH)
        weight *= max(0, 1 - self.scalars["events"] / enough)
        self.logger.record("train/novelty", weight)
        return weight

    def _new_novelty(self) -> Novelty:
        return Novelty(len(self.policy.features), np.random.default_rng(0))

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
            self.critic.fit(x, values, errors, n_samples, rng, pace, self._noise_share)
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

    def _log_critic(self, values: np.ndarray, trace: VTrace) -> None:
        errors = trace.unweighted[-len(values) :]
        self.logger.record("train/value_loss", float(np.mean(errors**2)))
        self.logger.record("train/explained_variance", explained_variance(values, values + errors))

    def _choose_critic(self, rewards: np.ndarray) -> None:
        """Where rewards seldom vary, values hang on rare events: trees remember those better."""
        is_steady = np.mean(rewards == np.median(rewards)) >= _STEADY_SHARE
        self.critic_type = "forest" if is_steady else "network"
        if is_steady:
            self.critic = self._new_critic()

    def _new_critic(self) -> ForestCritic | NetworkCritic:
        features, given = self.policy.features, self._forest_critic_options()
        wants_trees = given or features.codes or len(features) > MAX_DENSE_FEATURES
        self.critic_type = self.critic_type or ("forest" if wants_trees else None)
        if self.critic_type != "forest":
            return NetworkCritic(len(features), self.rng)
        vars(self).update(options := FOREST_CRITIC | given)
        self.gae_lambda = 0.95 if self.gae_lambda is None else self.gae_lambda
        return ForestCritic(len(features), features.codes, self.depth, options["max_critic_trees"])

    def set_parameters(self, load_path_or_dict: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(load_path_or_dict, dict):
            load_path_or_dict = type(self).load(load_path_or_dict).get_parameters()
        if self.critic_type is None and "columns" in load_path_or_dict.get("critic", {}):
            self.critic_type = "forest"
            self.critic = self._new_critic()
        super().set_parameters(load_path_or_dict, *args, **kwargs)

    def _values(self, observations: Any, action_masks: Any) -> np.ndarray:
        return self.critic.predict(self.policy.features(observations))
