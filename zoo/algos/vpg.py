"""The policy gradient with a learned baseline."""

from typing import Any

import torch
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import explained_variance

from zoo.algos.network_base import NetworkAlgorithm, array
from zoo.algos.options import Count, Fraction, NonNegative, Scheduled, Seed, checked_options
from zoo.algos.rollout import Rollout, rows
from zoo.maths.returns import gae, standardize


class VPG(NetworkAlgorithm):
    """Per batch, one actor step on `-(A log pi(a|s) + ent_coef H)` and a few critic steps.

    A is the return less the critic's value. Episodes cut by a time-out or by the batch's end go on
    with the critic's value.

    :param learning_rate: The actor's.
    :param critic_learning_rate: The critic's.
    :param n_steps: Steps per env in a batch; None makes a batch of 2,048 steps.
    :param gamma: Discount.
    :param gae_lambda: Below 1, advantages and the critic's targets are those of GAE.
    :param normalize_advantage: Standardise the advantages of a batch.
    :param ent_coef: Weight of the entropy bonus.
    :param n_critic_updates: The critic's steps per batch.
    :param critic_batch_size: The rows drawn for each of them.
    :param max_grad_norm: Longer gradients are shortened to this. 0 turns that off.
    """

    gamma: float
    gae_lambda: float
    normalize_advantage: bool
    n_critic_updates: int
    critic_batch_size: int

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        learning_rate: Scheduled = 2e-3,
        critic_learning_rate: Scheduled = 1e-3,
        n_steps: Count | None = None,
        gamma: Fraction = 0.99,
        gae_lambda: Fraction = 1.0,
        normalize_advantage: bool = True,
        ent_coef: Scheduled = 0.0,
        n_critic_updates: Count = 8,
        critic_batch_size: Count = 256,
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

    def _setup_model(self) -> None:
        super()._setup_model()
        self.critic = self.policy.new_value_function()
        self.optimizer = self.policy.new_optimizer(self.policy.parameters())
        self.critic_optimizer = self.policy.new_optimizer(self.critic.parameters())

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "critic", "optimizer", "critic_optimizer"], []

    def _update(self, rollout: Rollout) -> None:
        tensors, states = self.policy.tensors, rows(rollout.features)
        with torch.no_grad():
            every_value = array(self.critic(tensors(rollout.every_state())))
        values, next_values = rollout.with_successors(every_value)
        ends = (rollout.terminated, rollout.ended)
        estimates = rows(
            gae(rollout.rewards, values, next_values, *ends, self.gamma, self.gae_lambda)
        )
        advantages = self._tensor(standardize(estimates) if self.normalize_advantage else estimates)

        pi = self.policy.distribution(tensors(states))
        log_probs, entropy = pi.log_prob(self._tensor(rows(rollout.actions))), pi.entropy()
        loss = -(advantages * log_probs + self._now("ent_coef") * entropy).mean()
        loss.backward()
        self._apply_gradients(self.optimizer, self._now("learning_rate"))

        targets = rows(values) + estimates
        for _ in range(self.n_critic_updates):
            drawn = self.rng.permutation(len(states))[: self.critic_batch_size]
            errors = self.critic(tensors(states[drawn])) - self._tensor(targets[drawn])
            (value_loss := errors.square().mean()).backward()
            self._apply_gradients(self.critic_optimizer, self._now("critic_learning_rate"))

        self.logger.record("train/policy_loss", loss.item())
        self.logger.record("train/entropy_loss", -entropy.mean().item())
        self.logger.record("train/value_loss", value_loss.item())
        self.logger.record("train/explained_variance", explained_variance(rows(values), targets))
