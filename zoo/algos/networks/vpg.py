"""The policy gradient with a learned baseline."""

from typing import Annotated

import torch
from stable_baselines3.common.utils import explained_variance

from zoo.algos.networks.base import LearningRate, MaxGradNorm, NetworkAlgorithm, array
from zoo.algos.options import Count, EntCoef, Fraction, Gamma, Scheduled, with_options
from zoo.learning.batch import Batch, rows
from zoo.learning.collecting import BatchSteps
from zoo.maths.returns import gae, standardize


@with_options
class VPG(NetworkAlgorithm):
    """Per batch, one actor step on `-(A log pi(a|s) + ent_coef H)` and a few critic steps.

    A is the return less the critic's value. Episodes cut by a time-out or by the batch's end go on
    with the critic's value.
    """

    learning_rate: LearningRate = 2e-3  # type: ignore[assignment]
    critic_learning_rate: Annotated[Scheduled, "Of the critic's optimiser."] = 1e-3
    n_steps: BatchSteps = None
    gamma: Gamma = 0.99
    gae_lambda: Annotated[
        Fraction, "Below 1, advantages and the critic's targets are those of GAE."
    ] = 1.0
    normalize_advantage: Annotated[bool, "Standardise the advantages of a batch."] = True
    ent_coef: EntCoef = 0.0
    n_critic_updates: Annotated[Count, "The critic's steps per batch."] = 8
    critic_batch_size: Annotated[Count, "The rows drawn for each of those."] = 256
    max_grad_norm: MaxGradNorm = 0.5

    def _setup_model(self) -> None:
        super()._setup_model()
        self.critic = self.policy.new_value_function()
        self.optimizer = self.policy.new_optimizer(self.policy.parameters())
        self.critic_optimizer = self.policy.new_optimizer(self.critic.parameters())

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "critic", "optimizer", "critic_optimizer"], []

    def _update(self, batch: Batch) -> None:
        tensors, states = self.policy.tensors, batch.rows("features")
        with torch.no_grad():
            every_value = array(self.critic(tensors(batch.every_state())))
        values, next_values = batch.with_successors(every_value)
        ends = (batch["terminated"], batch.ended)
        estimates = rows(
            gae(batch["rewards"], values, next_values, *ends, self.gamma, self.gae_lambda)
        )
        advantages = self._tensor(standardize(estimates) if self.normalize_advantage else estimates)

        pi = self.policy.distribution(tensors(states), batch.masks)
        log_probs, entropy = pi.log_prob(self._tensor(batch.rows("actions"))), pi.entropy()
        loss = -(advantages * log_probs + self._now(self.ent_coef) * entropy).mean()
        loss.backward()
        self._apply_gradients(self.optimizer, self._now(self.learning_rate))

        targets = rows(values) + estimates
        for _ in range(self.n_critic_updates):
            drawn = self.rng.permutation(len(states))[: self.critic_batch_size]
            errors = self.critic(tensors(states[drawn])) - self._tensor(targets[drawn])
            (value_loss := errors.square().mean()).backward()
            self._apply_gradients(self.critic_optimizer, self._now(self.critic_learning_rate))

        self.logger.record("train/policy_loss", loss.item())
        self.logger.record("train/entropy_loss", -entropy.mean().item())
        self.logger.record("train/value_loss", value_loss.item())
        self.logger.record("train/explained_variance", explained_variance(rows(values), targets))
