"""Policies that are linear in a feature map, with a Gaussian search distribution over them."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from zoo.errors import ZooError
from zoo.policies.array_policy import ArrayPolicy, as_batch
from zoo.policies.bases import MAX_WEIGHTS, make_basis
from zoo.policies.features import FeatureMap
from zoo.policies.heads import make_head

_WIDEST_BOUNDS = 1e6  # wider ones stand for no bounds at all


class LinearPolicy(ArrayPolicy):
    """observation -> `inputs` -> `basis` -> weights -> action. It plays with the `mean` weights.

    Discrete actions take the highest output. For Box actions, outputs of -1..1 span the box.
    """

    saved: ClassVar[tuple[str, ...]] = ("mean", "covariance")

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        std_init: float,
        **basis_options: Any,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.features, self.head = FeatureMap(observation_space), make_head(action_space)
        self.centre, self.half_range = np.zeros(len(self.features)), np.ones(len(self.features))
        if isinstance(observation_space, spaces.Box):
            low, high = (
                self.features(bound.clip(-1e30, 1e30)[None])[0].astype(float)
                for bound in (
                    observation_space.low.astype(float),
                    observation_space.high.astype(float),
                )
            )
            is_bounded = (low < high) & (high - low < _WIDEST_BOUNDS)
            self.centre[is_bounded] = (high + low)[is_bounded] / 2
            self.half_range[is_bounded] = (high - low)[is_bounded] / 2
        self.basis = make_basis(n_inputs=len(self.features), **basis_options)
        self.n_weights = len(self.basis) * self.head.n_outputs
        if self.n_weights > MAX_WEIGHTS:
            raise ZooError(
                f"the policy needs {self.n_weights:,} weights; the limit is {MAX_WEIGHTS:,}"
            )
        self.mean = np.zeros(self.n_weights)
        self.covariance = std_init**2 * np.eye(self.n_weights)

    def inputs(self, observations: Any) -> np.ndarray:
        """The observations' features, with the bounded values of a Box brought to -1..1."""
        return np.asarray((self.features(observations) - self.centre) / self.half_range)

    def act_with(self, weights: np.ndarray, observations: Any) -> np.ndarray:
        """`weights` has one row, or a row for each observation."""
        matrices = weights.reshape(-1, self.head.n_outputs, len(self.basis))
        outputs = (matrices @ self.basis(self.inputs(observations))[:, :, None])[:, :, 0]
        return self.head.to_env(self.head.mode(outputs))

    def act(self, observations: Any, deterministic: bool) -> np.ndarray:
        return self.act_with(self.mean, observations)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name).copy() for name in self.saved}

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        for name in self.saved:
            if state[name].shape != getattr(self, name).shape or not np.isfinite(state[name]).all():
                raise ZooError(f"the policy's {name} does not fit its spaces and feature map")
        vars(self).update({name: np.array(state[name], float) for name in self.saved})


class GatedLinearPolicy(LinearPolicy):
    """An episode's first observation is its context: `gate` picks an option, whose weights are
    `context @ mean[option]`. They hold for the episode, and travel as `predict`'s `state`.
    """

    saved = ("mean", "covariance", "gate")

    def __init__(self, *args: Any, n_options: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if n_options * self.n_weights**2 > 4 * MAX_WEIGHTS**2:
            raise ZooError(f"{n_options} options of {self.n_weights:,} weights each are too many")
        n_context = len(self.features) + 1
        self.gate = np.zeros((n_context, n_options))
        self.mean = np.zeros((n_options, n_context, self.n_weights))
        self.covariance = np.stack([self.covariance] * n_options)

    def contexts(self, observations: Any) -> np.ndarray:
        inputs = self.inputs(observations)
        return np.hstack([inputs, np.ones((len(inputs), 1))])

    def weights_for(self, observations: Any, deterministic: bool) -> np.ndarray:
        contexts = self.contexts(observations)
        logits = contexts @ self.gate
        options = (logits if deterministic else logits + self.rng.gumbel(size=logits.shape)).argmax(
            1
        )
        return np.asarray((contexts @ self.mean)[options, np.arange(len(contexts))])

    def act(self, observations: Any, deterministic: bool) -> np.ndarray:
        return self.act_with(self.weights_for(observations, deterministic), observations)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Without a `state`, the observation counts as the first of its episode."""
        batch, is_single = as_batch(observation, self.observation_space)
        if state is None:
            weights = self.weights_for(batch, deterministic)
        elif episode_start is not None and np.any(episode_start):
            is_first = np.reshape(episode_start, (-1, 1))
            weights = np.where(is_first, self.weights_for(batch, deterministic), state[0])
        else:
            weights = state[0]
        actions = self.act_with(weights, batch)
        return (actions[0, ...] if is_single else actions), (weights,)
