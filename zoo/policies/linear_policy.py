"""Policies that are linear in a feature map, with a Gaussian search distribution over them."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces

from zoo.errors import ZooError
from zoo.policies import tracing
from zoo.policies.array_policy import ArrayPolicy, State
from zoo.policies.bases import MAX_WEIGHTS, make_basis
from zoo.policies.features import FeatureMap, Images
from zoo.policies.heads import Head, Masks
from zoo.policies.tracing import constant

_WIDEST_BOUNDS = 1e6  # wider ones stand for no bounds at all


class LinearPolicy(ArrayPolicy):
    """observation -> `inputs` -> `basis` -> weights -> action. It plays with the `mean` weights.

    Discrete actions take the highest output. For Box actions, outputs of -1..1 span the box.
    """

    saved: ClassVar[tuple[str, ...]] = ("mean", "covariance")
    always_greedy = True

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        std_init: float,
        images: Images = None,
        **basis_options: Any,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.features, self.head = FeatureMap(observation_space, 1, images), Head(action_space)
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

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_weights:,} weights>"

    def outputs_with(self, weights: np.ndarray, observations: Any) -> np.ndarray:
        """`weights` has one row, or a row for each observation."""
        matrices = weights.reshape(-1, self.head.n_outputs, len(self.basis))
        return np.asarray((matrices @ self.basis(self.inputs(observations))[:, :, None])[:, :, 0])

    def act_with(self, weights: np.ndarray, observations: Any, masks: Masks = None) -> np.ndarray:
        return self.head.actions(self.outputs_with(weights, observations), None, masks)

    def outputs(self, observations: Any) -> np.ndarray:
        return self.outputs_with(self.mean, observations)

    def trace(self, observations: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        x = self.features(observations, ops=tracing.TORCH).double()
        inputs = (x - constant(self.centre)) / constant(self.half_range)
        weights, next_state = self._trace_weights(inputs, state)
        matrices = weights.reshape(-1, self.head.n_outputs, len(self.basis))
        return (matrices * tracing.basis_terms(self.basis, inputs)[:, None]).sum(2), next_state

    def _trace_weights(self, inputs: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return constant(self.mean), {}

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

    def outputs(self, observations: Any) -> np.ndarray:
        return self.outputs_with(self.weights_for(observations, True), observations)

    def example_state(self, n_rows: int) -> dict[str, np.ndarray]:
        weights = np.zeros((n_rows, self.n_weights))
        return {"weights": weights, "episode_start": np.ones(n_rows, bool)}

    def _outputs_in_episode(
        self, batch: Any, state: State, episode_start: np.ndarray | None, deterministic: bool
    ) -> tuple[np.ndarray, State]:
        """Without a `state`, the observation counts as the first of its episode."""
        if state is None:
            weights = self.weights_for(batch, deterministic)
        elif episode_start is not None and np.any(episode_start):
            is_first = np.reshape(episode_start, (-1, 1))
            weights = np.where(is_first, self.weights_for(batch, deterministic), state[0])
        else:
            weights = state[0]
        return self.outputs_with(weights, batch), (weights,)

    def _trace_weights(self, inputs: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        contexts = torch.cat([inputs, torch.ones_like(inputs[:, :1])], 1)
        options = (contexts @ constant(self.gate)).argmax(1)
        chosen = (contexts[:, None] @ constant(self.mean).index_select(0, options))[:, 0]
        weights = torch.where(state["episode_start"][:, None], chosen, state["weights"])
        return weights, {"weights": weights}
