"""Actor-critic with experience replay (Wang et al. 2017, arXiv 1611.01224)."""

import copy
import math
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.utils import polyak_update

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
    CountOrZero,
    EntCoef,
    Fraction,
    Gamma,
    NonNegative,
    Positive,
    with_options,
)
from zoo.envs.stacking import stacking_of
from zoo.learning.batch import Batch, rows
from zoo.learning.replay import Replay
from zoo.learning.retention import Newest
from zoo.maths import acer as maths
from zoo.maths.returns import retrace
from zoo.policies.heads import Masks
from zoo.policies.network_policy import NetworkPolicy

_PULL_INTO_BOX = 0.05  # a mean outside the box acts like one on its edge, but explores less


class _Terms(NamedTuple):
    policy_gradient: np.ndarray  # per step, at the policy's statistics
    critic_loss: torch.Tensor
    ratios: np.ndarray


class DuellingCritic(torch.nn.Module):
    """For Box actions: `Q(s, a) = V(s) + A(s, a) - mean A(s, u)`, over draws u from the policy."""

    def __init__(self, policy: NetworkPolicy) -> None:
        super().__init__()
        width = policy.encoder.width
        self.value = policy.new_layers(width, 1)
        self.advantage = policy.new_layers(width + policy.head.n_outputs, 1, at_least=[64])

    def forward(self, states: torch.Tensor, actions: torch.Tensor, n_draws: int) -> torch.Tensor:
        """Q - V for `actions` of shape (k, n_states, d), the last `n_draws` of which are the u."""
        inputs = torch.cat([states.expand(len(actions), -1, -1), actions.clamp(-1, 1)], dim=2)
        asked, drawn = self.advantage(inputs)[..., 0].split([len(actions) - n_draws, n_draws])
        return asked - drawn.mean(dim=0) if n_draws else asked


@with_options
class ACER(NetworkAlgorithm):
    """Learns from each fresh segment of play, and then from stored ones.

    The critic shares the policy's features extractor, and nothing else.
    """

    action_spaces = (spaces.Discrete, spaces.Box)

    learning_rate: LearningRate = 7e-4  # type: ignore[assignment]
    n_steps: Annotated[Count, "The length of a segment. A batch has one segment per env."] = 20
    gamma: Gamma = 0.99
    buffer_size: BufferSize = 50_000
    learning_starts: LearningStarts = 1000
    replay_ratio: Annotated[
        NonNegative, "The mean number of replayed batches per fresh one. 0 turns replay off."
    ] = 4.0
    retrace_lambda: Annotated[Fraction, "Scales Retrace's traces. 0 gives one-step targets."] = 1.0
    truncation: Annotated[
        Positive | None, "The cap c on the actor's importance weights. None turns it off."
    ] = 10.0
    bias_correction: Annotated[
        bool, "Make up for that cap with the critic's values of other actions."
    ] = True
    trust_region: Annotated[
        bool, "Limit each step's gradient by the KL from the average policy."
    ] = True
    delta: Annotated[NonNegative, "The limit, on the product of that gradient and the KL's."] = 1.0
    alpha: Annotated[Fraction, "How much of the average policy each optimiser step keeps."] = 0.99
    n_duelling_samples: Annotated[
        CountOrZero, "For Box actions, the draws that centre the advantages; 0 for none."
    ] = 5
    q_opc: Annotated[
        bool, "For Box actions, the actor learns from targets whose traces are all 1."
    ] = False
    ent_coef: EntCoef = 0.002
    q_coef: Annotated[NonNegative, "Weight of the critic's loss."] = 0.5
    max_grad_norm: MaxGradNorm = 10.0

    def _setup_model(self) -> None:
        super()._setup_model()
        policy = self.policy
        self._is_discrete = isinstance(self.action_space, spaces.Discrete)
        self.critic: Any = (
            policy.new_layers(policy.encoder.width, policy.head.n_outputs)
            if self._is_discrete
            else DuellingCritic(policy)
        ).to(self.device)
        self.average = copy.deepcopy(policy).requires_grad_(False)
        self.optimizer = policy.new_optimizer([*policy.parameters(), *self.critic.parameters()])
        self._on_new_env()

    def _on_new_env(self) -> None:
        n_segments = self.n_envs * math.ceil(self.buffer_size / (self.n_steps * self.n_envs))
        self.replay_buffer = Replay(Newest(n_segments), self.n_steps, stacking_of(self.env))

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "critic", "average", "optimizer"], []

    def _update(self, fresh: Batch) -> None:
        assert self.replay_buffer is not None
        mu = self._statistics(self.policy, self._tensor(fresh["outputs"]), fresh.steps.get("masks"))
        fresh = fresh.with_columns(outputs=mu.detach().cpu().numpy())
        self._learn_from(fresh)
        if self.replay_ratio:
            self.replay_buffer.add(fresh, self.rng)
            if len(self.replay_buffer) >= self.learning_starts:
                for _ in range(self.rng.poisson(self.replay_ratio)):
                    self._learn_from(self.replay_buffer.sample(self.n_envs, self.rng))

    def _statistics(
        self, policy: NetworkPolicy, outputs: torch.Tensor, masks: Masks
    ) -> torch.Tensor:
        if self._is_discrete:
            return policy.masked(outputs, masks).softmax(dim=-1)
        return torch.cat([outputs, policy.log_std.exp().expand_as(outputs)], dim=-1)

    @torch.no_grad()
    def _values(self, observations: Any, action_masks: Any) -> np.ndarray:
        states = self.policy.encoder(self.policy.tensors(self.policy.features(observations)))
        if not self._is_discrete:
            return array(self.critic.value(states)[:, 0])
        pi = self.policy.action_probabilities(observations, action_masks)
        return np.asarray((pi * array(self.critic(states))).sum(axis=1))

    def _learn_from(self, batch: Batch) -> None:
        """One optimiser step. The batch's `outputs` are the statistics of the policy that acted."""
        policy, n = self.policy, batch.n_rows
        observations = policy.tensors(batch.every_state())
        masks = batch.every_state("masks") if "masks" in batch.steps else None
        states = policy.encoder(observations)
        statistics = self._statistics(policy, policy.actor(states), masks)
        pi = array(statistics)
        terms_of = self._discrete_terms if self._is_discrete else self._continuous_terms
        gradient, critic_loss, ratios = terms_of(batch, states, pi)

        if self.trust_region:
            average = array(self._statistics(self.average, self.average(observations), masks))
            kl = maths.categorical_kl_gradient if self._is_discrete else maths.gaussian_kl_gradient
            gradient = maths.within_trust_region(gradient, kl(average[:n], pi[:n]), self.delta)
        actor_loss = -(statistics[:n] * self._tensor(gradient)).sum() / n
        (actor_loss + self.q_coef * critic_loss).backward()
        self._apply_gradients(self.optimizer, self._now(self.learning_rate))
        polyak_update(policy.parameters(), self.average.parameters(), 1 - self.alpha)
        self.logger.record("train/value_loss", critic_loss.item())
        self.logger.record("train/mean_trace", float(np.minimum(ratios, 1).mean()))

    def _discrete_terms(self, batch: Batch, states: torch.Tensor, pi: np.ndarray) -> _Terms:
        actions, mu = batch.rows("actions")[:, 0], batch.rows("outputs").astype(float)
        n, every_q = len(actions), self.critic(states)
        q, taken = array(every_q), (np.arange(len(actions)), actions)
        values = (pi * q).sum(axis=1)
        ratios = pi[taken] / np.maximum(mu[taken], 1e-12)
        targets = self._retrace(batch, q[taken], values, np.minimum(ratios, 1))

        others = (q - values[:, None])[:n] if self.bias_correction else None
        gradient = maths.categorical_gradient(
            pi[:n], mu, actions, targets - values[:n], others, *self._cap_and_ent_coef()
        )
        q_taken = every_q[:n].gather(1, self._tensor(actions)[:, None])[:, 0]
        return _Terms(gradient, 0.5 * (self._tensor(targets) - q_taken).square().mean(), ratios)

    def _continuous_terms(self, batch: Batch, states: torch.Tensor, pi: np.ndarray) -> _Terms:
        actions, mu = batch.rows("actions").astype(float), batch.rows("outputs").astype(float)
        (n, n_dims), pi = actions.shape, pi[: len(actions)]
        noise = self.rng.standard_normal((1 + self.n_duelling_samples, n, n_dims))
        draws = pi[:, :n_dims] + pi[:, n_dims:] * noise  # the first serves the bias correction
        every_value = self.critic.value(states)[:, 0]
        asked = self._tensor(np.concatenate([actions[None], draws]))
        advantage, fresh_advantage = self.critic(states[:n], asked, self.n_duelling_samples)
        q_taken, values = every_value[:n] + advantage, array(every_value)
        q, log_ratios = array(q_taken), maths.gaussian_log_ratio(pi, mu, actions)
        capped = np.exp(np.minimum(log_ratios, 0))
        targets = self._retrace(batch, q, values, capped ** (1 / n_dims))
        returns = self._retrace(batch, q, values, np.ones(n)) if self.q_opc else targets

        fresh = (draws[0], array(fresh_advantage)) if self.bias_correction else None
        gradient = maths.gaussian_gradient(
            pi, mu, actions, returns - values[:n], fresh, *self._cap_and_ent_coef()
        )
        gradient[:, :n_dims] += _PULL_INTO_BOX * (pi[:, :n_dims].clip(-1, 1) - pi[:, :n_dims])
        q_errors = self._tensor(targets) - q_taken
        value_errors = self._tensor(capped * (targets - q) + values[:n]) - every_value[:n]
        return _Terms(gradient, 0.5 * (q_errors.square() + value_errors.square()).mean(), capped)

    def _retrace(
        self, batch: Batch, q_taken: np.ndarray, every_value: np.ndarray, traces: np.ndarray
    ) -> np.ndarray:
        shape, (_, next_values) = batch["rewards"].shape, batch.with_successors(every_value)
        q, traces = q_taken.reshape(shape), self.retrace_lambda * traces.reshape(shape)
        ends = (batch["terminated"], batch.ended)
        return rows(retrace(batch["rewards"], q, next_values, *ends, self.gamma, traces))

    def _cap_and_ent_coef(self) -> tuple[float, float]:
        return self.truncation or math.inf, self._now(self.ent_coef)
