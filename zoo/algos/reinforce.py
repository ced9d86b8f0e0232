"""The policy gradient of whole episodes' returns (Williams 1992)."""

from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from zoo.algos.base import Step
from zoo.algos.network_base import NetworkAlgorithm
from zoo.algos.options import Count, Fraction, NonNegative, Scheduled, Seed, checked_options
from zoo.algos.rollout import Rollout
from zoo.maths.returns import returns_without_critic, standardize


class REINFORCE(NetworkAlgorithm):
    """One step on the mean of `-(A log pi(a|s) + ent_coef H)`, with A the standardised return.

    Each env plays an equal quota of episodes, since the first to finish would be the short ones.
    What it plays while waiting for the others is not used, and every env starts afresh.

    :param learning_rate: Of the optimiser.
    :param n_episodes: Episodes in a batch, rounded up to a multiple of the number of envs.
    :param max_episode_steps: A batch ends when the envs have had this many steps per episode.
    :param gamma: Discount.
    :param normalize_returns: Standardise the returns over all the steps of a batch.
    :param ent_coef: Weight of the entropy bonus.
    :param max_grad_norm: Longer gradients are shortened to this. 0 turns that off.
    """

    n_episodes: int
    max_episode_steps: int
    gamma: float
    normalize_returns: bool

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        learning_rate: Scheduled = 2e-3,
        n_episodes: Count = 8,
        max_episode_steps: Count = 30_000,
        gamma: Fraction = 0.99,
        normalize_returns: bool = True,
        ent_coef: Scheduled = 0.0,
        max_grad_norm: NonNegative = 0.5,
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

    @property
    def _quota(self) -> int:
        return -(-self.n_episodes // self.n_envs)

    def _setup_model(self) -> None:
        super()._setup_model()
        self.optimizer = self.policy.new_optimizer(self.policy.parameters())

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "optimizer"], []

    def _collect(self) -> Rollout:
        if not np.all(self._last_episode_starts):
            self._reset_env()
        self._n_finished = np.zeros(self.n_envs, int)
        return super()._collect()

    def _is_batch_complete(self, n_steps: int, last: Step) -> bool:
        self._n_finished += last.terminated | last.truncated
        quota = self._quota
        return self._n_finished.min() >= quota or n_steps >= quota * self.max_episode_steps

    def _update(self, rollout: Rollout) -> None:
        ended = rollout.ended
        in_quota = (ended.cumsum(axis=0) - ended < self._quota).T
        ended[-1] = True

        def by_episode(steps: np.ndarray) -> np.ndarray:
            return np.asarray(steps.swapaxes(0, 1)[in_quota])

        rewards, terminated, ended = (
            by_episode(each)[:, None] for each in (rollout.rewards, rollout.terminated, ended)
        )
        returns = returns_without_critic(rewards, terminated, ended, self.gamma)[:, 0]
        advantages = self._tensor(standardize(returns) if self.normalize_returns else returns)

        pi = self.policy.distribution(self.policy.tensors(by_episode(rollout.features)))
        log_probs, entropy = pi.log_prob(self._tensor(by_episode(rollout.actions))), pi.entropy()
        loss = -(advantages * log_probs + self._now("ent_coef") * entropy).mean()
        loss.backward()
        self._apply_gradients(self.optimizer, self._now("learning_rate"))
        self.logger.record("train/policy_loss", loss.item())
        self.logger.record("train/entropy_loss", -entropy.mean().item())
