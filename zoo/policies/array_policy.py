"""SB3's `predict` for policies that compute with NumPy."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose

from zoo.errors import ZooError


class ArrayPolicy(ABC):
    """`rng` serves `predict` alone, so that evaluating a policy never changes its training."""

    def __init__(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]):
        self.observation_space, self.action_space = observation_space, action_space
        self.rng = np.random.default_rng()

    @abstractmethod
    def act(self, observations: Any, deterministic: bool) -> np.ndarray:
        """Env actions for a batch of observations."""

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The action for one observation, or a batch of actions for a batch."""
        batch, is_single = as_batch(observation, self.observation_space)
        actions = self.act(batch, deterministic)
        return (actions[0, ...] if is_single else actions), state

    def set_training_mode(self, mode: bool) -> None:  # noqa: B027  # SB3's tools call it
        """Nothing differs between training and play."""


def as_batch(observation: Any, space: spaces.Space[Any]) -> tuple[Any, bool]:
    """The observation with a batch axis, and whether it came without one."""
    if isinstance(space, spaces.Dict):
        if not isinstance(observation, dict) or not observation.keys() >= space.spaces.keys():
            raise ZooError(f"expected a dict observation with the keys {list(space)}")
        parts = {key: as_batch(observation[key], space[key]) for key in space}
        return {key: part[0] for key, part in parts.items()}, all(p[1] for p in parts.values())
    if isinstance(observation, tuple) and isinstance(observation[-1], dict):
        raise ZooError("`env.reset()` returns (observation, info): pass only the observation")
    array = np.asarray(observation)
    if array.ndim >= 3 and is_image_space(space):
        array = maybe_transpose(array, space)
    if space.shape not in (array.shape, array.shape[1:]):
        raise ZooError(
            f"expected an observation of shape {space.shape} or a batch of them, got {array.shape}"
        )
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ZooError("the observation holds a NaN or an infinity")
    return (array[None], True) if array.shape == space.shape else (array, False)
