"""An off-policy actor-critic that trusts a step less where its critic was surprised.

It follows kyunghyuncho/rl-pong, after Gu, Cho and Li 2017 (arXiv 1702.02429).
"""

import copy
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field

from zoo.algos.networks.base import (
    BufferSize,
    LearningRate,
    LearningStarts,
    MaxGradNorm,
    NetworkAlgorithm,
    array,
)
from zoo.algos.options import (
    Count,
    EntCoef,
    Fraction,
    Gamma,
    NonNegative,
    Positive,
    Share,
    with_options,
)
from zoo.envs.stacking import stacking_of
from zoo.errors import ZooError
from zoo.learning.batch import Batch
from zoo.learning.replay import Replay
from zoo.learning.retention import WithReserve
from zoo.maths.returns import gae
from zoo.policies.heads import Masks

BelowOne = Annotated[float, Field(ge=0, lt=1)]


@with_options
class CriticAwareAC(NetworkAlgorithm):
    """Each iteration stores new steps, fits V by TD(0), and then improves the policy.

    With `w = min(1, pi / mu)`, `d = r + gamma V(s') - V(s)` and `u = exp(-d^2 / temperature)`:

        critic: mean w (r + gamma V_old(s') - V(s))^2
        actor:  (1 - p) mean w u (-d log pi(a|s) - ent_coef H) + p mean KL(pi_old || pi)
    """

    learning_rate: LearningRate = 1e-3  # type: ignore[assignment]
    lr_decay: Annotated[
        NonNegative, "After i iterations the learning rate is divided by `1 + i * lr_decay`."
    ] = 0.0
    n_steps: Annotated[Count, "Steps per env between iterations, stored even mid-episode."] = 16
    gamma: Gamma = 0.98
    buffer_size: BufferSize = 50_000
    learning_starts: LearningStarts = 1000
    batch_size: Annotated[Count, "Steps in a minibatch."] = 256
    n_value_updates: Annotated[Count, "The critic's minibatches per iteration."] = 4
    n_policy_updates: Annotated[Count, "The actor's minibatches per iteration."] = 4
    update_every: Annotated[
        Count, "The gradients of this many minibatches are summed for an optimiser step."
    ] = 1
    importance_weights: Annotated[bool, "Use w; otherwise it is 1."] = True
    critic_aware: Annotated[bool, "Use u; otherwise it is 1."] = True
    temperature: Annotated[
        Positive, "In squared reward units: errors far above its root are ignored."
    ] = 10.0
    anchor_coef: Annotated[
        BelowOne, "p, the weight of the KL from the policy of the iteration before."
    ] = 0.1
    ent_coef: EntCoef = 0.002
    ent_decay: Annotated[NonNegative, "As `lr_decay`, for `ent_coef`."] = 0.0
    priority_ratio: Annotated[
        BelowOne, "The share of the buffer, and of each batch, reserved for high returns."
    ] = 0.0
    store_ratio: Annotated[Share, "The chance that a step is stored."] = 1.0
    greedy_ratio: Annotated[
        Fraction, "The chance that an episode is played greedily. Not for Box actions."
    ] = 0.0
    max_grad_norm: MaxGradNorm = 1.0

    def _setup_model(self) -> None:
        if self.greedy_ratio and isinstance(self.action_space, spaces.Box):
            raise ZooError(
                "greedy_ratio needs discrete actions: a greedy Box action has no density"
            )
        super()._setup_model()
        self.critic = self.policy.new_value_function()
        self.optimizer = self.policy.new_optimizer(self.policy.parameters())
        self.critic_optimizer = self.policy.new_optimizer(self.critic.parameters())
        self._old_policy = copy.deepcopy(self.policy).requires_grad_(False)
        self._old_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.scalars = {"iterations": 0.0}
        self._on_new_env()

    def _on_new_env(self) -> None:
        retention = WithReserve(self.buffer_size, self.priority_ratio)
        self.replay_buffer = Replay(retention, 1, stacking_of(self.env))
        self._is_greedy = np.zeros(self.n_envs, bool)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "critic", "optimizer", "critic_optimizer"], []

    def get_memory(self) -> dict[str, Any]:
        return super().get_memory() | {"is_greedy": self._is_greedy}

    def set_memory(self, memory: dict[str, Any]) -> None:
        super().set_memory(memory)
        self._is_greedy = np.resize(memory["is_greedy"], self.n_envs)

    def _collect(self) -> Batch:
        self._was_greedy: list[np.ndarray] = []
        batch = super()._collect()
        if self.greedy_ratio:
            batch["log_probs"][np.array(self._was_greedy)] = 0  # those actions were certain
        return batch

    def _choose(self, outputs: np.ndarray, masks: Masks) -> np.ndarray:
        samples = super()._choose(outputs, masks)
        if not self.greedy_ratio:
            return samples
        drawn = self.rng.random(self.n_envs) < self.greedy_ratio
        self._is_greedy = np.where(np.asarray(self._last_episode_starts), drawn, self._is_greedy)
        self._was_greedy.append(self._is_greedy)
        likeliest = self.policy.head.sample(outputs, None, masks)
        return np.where(self._is_greedy[:, None], likeliest, samples)

    def _update(self, batch: Batch) -> None:
        assert self.replay_buffer is not None
        stored = batch.with_columns(returns=self._returns(batch))
        del stored.steps["outputs"]
        self.replay_buffer.add(stored, self.rng, self.store_ratio)
        if len(self.replay_buffer) < max(1, self.learning_starts):
            return
        self._old_critic.load_state_dict(self.critic.state_dict())
        self._old_policy.load_state_dict(self.policy.state_dict())
        value_loss = self._minimize(self._value_loss, self.critic_optimizer, self.n_value_updates)
        policy_loss = self._minimize(self._policy_loss, self.optimizer, self.n_policy_updates)
        self.scalars["iterations"] += 1
        self.logger.record("train/value_loss", value_loss)
        self.logger.record("train/policy_loss", policy_loss)

    def _value_loss(self, batch: Batch) -> torch.Tensor:
        observations = self.policy.tensors(batch.rows("features"))
        errors = self._targets(batch, self._old_critic) - self.critic(observations)
        if not self.importance_weights:
            return errors.square().mean()
        log_probs = self._old_policy.distribution(observations, batch.masks).log_prob(
            self._tensor(batch.rows("actions"))
        )
        return (self._capped_ratios(batch, log_probs) * errors.square()).mean()

    def _policy_loss(self, batch: Batch) -> torch.Tensor:
        observations = self.policy.tensors(batch.rows("features"))
        with torch.no_grad():
            errors = self._targets(batch, self.critic) - self.critic(observations)
        pi = self.policy.distribution(observations, batch.masks)
        log_probs = pi.log_prob(self._tensor(batch.rows("actions")))
        losses = -errors * log_probs - self._decayed(self.ent_coef, self.ent_decay) * pi.entropy()
        if self.importance_weights:
            losses = losses * self._capped_ratios(batch, log_probs)
        if self.critic_aware:
            losses = losses * torch.exp(-errors.square() / self.temperature)
        if not self.anchor_coef:
            return losses.mean()
        drift = torch.distributions.kl_divergence(
            self._old_policy.distribution(observations, batch.masks), pi
        )
        return (1 - self.anchor_coef) * losses.mean() + self.anchor_coef * drift.mean()

    @torch.no_grad()
    def _targets(self, batch: Batch, critic: torch.nn.Module) -> torch.Tensor:
        """A drawn batch is one step long, so its `last` states are the true successors."""
        next_values = critic(self.policy.tensors(batch.last["features"]))
        discounts = self._tensor(self.gamma * ~batch.rows("terminated"))
        return self._tensor(batch.rows("rewards")) + discounts * next_values

    def _capped_ratios(self, batch: Batch, log_probs: torch.Tensor) -> torch.Tensor:
        return (log_probs.detach() - self._tensor(batch.rows("log_probs"))).clamp(max=0).exp()

    def _minimize(
        self,
        loss_of: Callable[[Batch], torch.Tensor],
        optimizer: torch.optim.Optimizer,
        n_minibatches: int,
    ) -> float:
        assert self.replay_buffer is not None
        for count in range(1, n_minibatches + 1):
            loss = loss_of(self.replay_buffer.sample(self.batch_size, self.rng))
            loss.backward()
            if count % self.update_every == 0 or count == n_minibatches:
                self._apply_gradients(optimizer, self._decayed(self.learning_rate, self.lr_decay))
        return loss.item()

    def _decayed(self, option: Any, decay: float) -> float:
        return self._now(option) / (1 + self.scalars["iterations"] * decay)

    def _observations_per_step(self) -> float:
        """Steps are dropped at random, so in the end few neighbours are left to share frames."""
        return 1 + super()._observations_per_step()

    @torch.no_grad()
    def _returns(self, batch: Batch) -> np.ndarray:
        """What the reserve ranks by. The critic stands in for the rest of unfinished episodes."""
        if not self.priority_ratio:
            return np.zeros_like(batch["rewards"])
        every_value = array(self.critic(self.policy.tensors(batch.every_state())))
        values, next_values = batch.with_successors(every_value)
        ends = (batch["terminated"], batch.ended)
        return np.asarray(values + gae(batch["rewards"], values, next_values, *ends, self.gamma, 1))
