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
from stable_baselines3.common.type_aliases import GymEnv

from zoo.algos.network_base import NetworkAlgorithm, array
from zoo.algos.options import (
    Count,
    CountOrZero,
    Fraction,
    NonNegative,
    Positive,
    Scheduled,
    Seed,
    Share,
    checked_options,
)
from zoo.algos.rollout import Rollout
from zoo.algos.transition_replay import TransitionReplay, as_records
from zoo.envs.stacking import stacking_of
from zoo.errors import ZooError
from zoo.maths.returns import gae

BelowOne = Annotated[float, Field(ge=0, lt=1)]


class CriticAwareAC(NetworkAlgorithm):
    """Each iteration stores new steps, fits V by TD(0), and then improves the policy.

    With `w = min(1, pi / mu)`, `d = r + gamma V(s') - V(s)` and `u = exp(-d^2 / temperature)`:

        critic: mean w (r + gamma V_old(s') - V(s))^2
        actor:  (1 - p) mean w u (-d log pi(a|s) - ent_coef H) + p mean KL(pi_old || pi)

    :param learning_rate: Of both optimisers.
    :param lr_decay: After i iterations the learning rate is divided by `1 + i * lr_decay`.
    :param n_steps: Steps per env between iterations. They are stored at once, mid-episode.
    :param gamma: Discount.
    :param buffer_size: Steps to keep.
    :param learning_starts: Steps to store before the first iteration.
    :param batch_size: Steps in a minibatch.
    :param n_value_updates: The critic's minibatches per iteration.
    :param n_policy_updates: The actor's.
    :param update_every: The gradients of this many minibatches are summed for an optimiser step.
    :param importance_weights: Use w; otherwise it is 1.
    :param critic_aware: Use u; otherwise it is 1.
    :param temperature: In squared reward units: errors far above its root are ignored.
    :param anchor_coef: p, the weight of the KL from the policy of the iteration before.
    :param ent_coef: Weight of the entropy bonus.
    :param ent_decay: After i iterations it is divided by `1 + i * ent_decay`.
    :param priority_ratio: The share of the buffer, and of each batch, reserved for high returns.
    :param store_ratio: The chance that a step is stored.
    :param greedy_ratio: The chance that an episode is played greedily. Not for Box actions.
    :param max_grad_norm: Longer gradients are shortened to this. 0 turns that off.
    """

    lr_decay: float
    gamma: float
    learning_starts: int
    batch_size: int
    n_value_updates: int
    n_policy_updates: int
    update_every: int
    importance_weights: bool
    critic_aware: bool
    temperature: float
    anchor_coef: float
    ent_decay: float
    priority_ratio: float
    store_ratio: float
    greedy_ratio: float

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        learning_rate: Scheduled = 1e-3,
        lr_decay: NonNegative = 0.0,
        n_steps: Count = 16,
        gamma: Fraction = 0.98,
        buffer_size: Count = 50_000,
        learning_starts: CountOrZero = 1000,
        batch_size: Count = 256,
        n_value_updates: Count = 4,
        n_policy_updates: Count = 4,
        update_every: Count = 1,
        importance_weights: bool = True,
        critic_aware: bool = True,
        temperature: Positive = 10.0,
        anchor_coef: BelowOne = 0.1,
        ent_coef: Scheduled = 0.002,
        ent_decay: NonNegative = 0.0,
        priority_ratio: BelowOne = 0.0,
        store_ratio: Share = 1.0,
        greedy_ratio: Fraction = 0.0,
        max_grad_norm: NonNegative = 1.0,
        stats_window_size: Count = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: Seed | None = None,
        device: Any = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        if learning_starts > buffer_size:
            raise ZooError("learning_starts cannot exceed buffer_size: learning would never begin")
        super().__init__(policy, env)
        if _init_setup_model:
            self._setup_model()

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
        stacking = stacking_of(self.env)
        self.replay_buffer = TransitionReplay(self.buffer_size, self.priority_ratio, stacking)
        self._is_greedy = np.zeros(self.n_envs, bool)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "critic", "optimizer", "critic_optimizer"], []

    def get_memory(self) -> dict[str, Any]:
        return super().get_memory() | {"is_greedy": self._is_greedy}

    def set_memory(self, memory: dict[str, Any]) -> None:
        super().set_memory(memory)
        self._is_greedy = np.resize(memory["is_greedy"], self.n_envs)

    def _collect(self) -> Rollout:
        self._was_greedy: list[np.ndarray] = []
        rollout = super()._collect()
        if self.greedy_ratio:
            rollout.log_probs[np.array(self._was_greedy)] = 0  # those actions were certain
        return rollout

    def _choose(self, outputs: np.ndarray) -> np.ndarray:
        samples = super()._choose(outputs)
        if not self.greedy_ratio:
            return samples
        drawn = self.rng.random(self.n_envs) < self.greedy_ratio
        self._is_greedy = np.where(np.asarray(self._last_episode_starts), drawn, self._is_greedy)
        self._was_greedy.append(self._is_greedy)
        return np.where(self._is_greedy[:, None], self.policy.head.mode(outputs), samples)

    def _update(self, rollout: Rollout) -> None:
        records = as_records(rollout, self._returns(rollout), self.replay_buffer.stacking)
        self.replay_buffer.add(records[self.rng.random(len(records)) < self.store_ratio], self.rng)
        if len(self.replay_buffer) < max(1, self.learning_starts):
            return
        self._old_critic.load_state_dict(self.critic.state_dict())
        self._old_policy.load_state_dict(self.policy.state_dict())
        value_loss = self._minimize(self._value_loss, self.critic_optimizer, self.n_value_updates)
        policy_loss = self._minimize(self._policy_loss, self.optimizer, self.n_policy_updates)
        self.scalars["iterations"] += 1
        self.logger.record("train/value_loss", value_loss)
        self.logger.record("train/policy_loss", policy_loss)

    def _value_loss(self, batch: np.ndarray) -> torch.Tensor:
        observations = self.policy.tensors(batch["observation"])
        errors = self._targets(batch, self._old_critic) - self.critic(observations)
        if not self.importance_weights:
            return errors.square().mean()
        log_probs = self._old_policy.distribution(observations).log_prob(
            self._tensor(batch["action"])
        )
        return (self._capped_ratios(batch, log_probs) * errors.square()).mean()

    def _policy_loss(self, batch: np.ndarray) -> torch.Tensor:
        observations = self.policy.tensors(batch["observation"])
        with torch.no_grad():
            errors = self._targets(batch, self.critic) - self.critic(observations)
        pi = self.policy.distribution(observations)
        log_probs = pi.log_prob(self._tensor(batch["action"]))
        losses = -errors * log_probs - self._decayed("ent_coef", self.ent_decay) * pi.entropy()
        if self.importance_weights:
            losses = losses * self._capped_ratios(batch, log_probs)
        if self.critic_aware:
            losses = losses * torch.exp(-errors.square() / self.temperature)
        if not self.anchor_coef:
            return losses.mean()
        drift = torch.distributions.kl_divergence(self._old_policy.distribution(observations), pi)
        return (1 - self.anchor_coef) * losses.mean() + self.anchor_coef * drift.mean()

    @torch.no_grad()
    def _targets(self, batch: np.ndarray, critic: torch.nn.Module) -> torch.Tensor:
        next_values = critic(self.policy.tensors(self.replay_buffer.successors(batch)))
        discounts = self._tensor(self.gamma * ~batch["terminated"])
        return self._tensor(batch["reward"]) + discounts * next_values

    def _capped_ratios(self, batch: np.ndarray, log_probs: torch.Tensor) -> torch.Tensor:
        return (log_probs.detach() - self._tensor(batch["log_prob"])).clamp(max=0).exp()

    def _minimize(
        self,
        loss_of: Callable[[np.ndarray], torch.Tensor],
        optimizer: torch.optim.Optimizer,
        n_minibatches: int,
    ) -> float:
        for count in range(1, n_minibatches + 1):
            loss = loss_of(self.replay_buffer.sample(self.batch_size, self.rng))
            loss.backward()
            if count % self.update_every == 0 or count == n_minibatches:
                self._apply_gradients(optimizer, self._decayed("learning_rate", self.lr_decay))
        return loss.item()

    def _decayed(self, name: str, decay: float) -> float:
        return self._now(name) / (1 + self.scalars["iterations"] * decay)

    @torch.no_grad()
    def _returns(self, rollout: Rollout) -> np.ndarray:
        """What the reserve ranks by. The critic stands in for the rest of unfinished episodes."""
        if not self.priority_ratio:
            return np.zeros_like(rollout.rewards)
        every_value = array(self.critic(self.policy.tensors(rollout.every_state())))
        values, next_values = rollout.with_successors(every_value)
        ends = (rollout.terminated, rollout.ended)
        return np.asarray(values + gae(rollout.rewards, values, next_values, *ends, self.gamma, 1))
