"""What each of our policies offers: outputs, SB3's `predict`, its state, and its exports."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose

from zoo.errors import ZooError
from zoo.policies.heads import Head, Masks
from zoo.spaces import Space, split

type State = tuple[np.ndarray, ...] | None


class ArrayPolicy(ABC):
    """observation -> `outputs` -> `head` -> action.

    `rng` serves `predict` alone, so that evaluating a policy never changes its training.
    """

    head: Head
    always_greedy = False  # its outputs rank the actions, and are no distribution
    names: list[list[str]] | None = None  # of its features and outputs, where no env tells them
    source_form: str | None = None  # what it is in generated source, if it can be written so

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.rng = np.random.default_rng()

    @abstractmethod
    def outputs(self, observations: Any) -> np.ndarray:
        """The head's inputs for a batch of observations."""

    @abstractmethod
    def trace(self, observations: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """`outputs` in torch's operations, which is what ONNX takes, and the state to pass on."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """What was learned."""

    @abstractmethod
    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> Any:
        """Take back what `state_dict` gave, after checking it."""

    def example_state(self, n_rows: int) -> dict[str, np.ndarray]:
        """What `trace` needs besides the observations."""
        return {}

    def predict(
        self,
        observation: Any,
        state: State = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, State]:
        """The action for one observation, or a batch of actions for a batch."""
        batch, is_single = as_batch(observation, self.observation_space)
        outputs, state = self._outputs_in_episode(batch, state, episode_start, deterministic)
        rng = None if deterministic or self.always_greedy else self.rng
        actions = self.head.actions(outputs, rng, self._checked(action_masks, len(outputs)))
        if is_single:
            return actions[0] if actions.dtype == object else actions[0, ...], state
        return actions, state

    def action_probabilities(self, observation: Any, action_masks: Any = None) -> np.ndarray:
        """The chance of each option of each discrete choice, laid out as a mask is."""
        batch, is_single = as_batch(observation, self.observation_space)
        outputs = self.outputs(batch)
        masks = self._checked(action_masks, len(outputs))
        chances = self.head.probabilities(outputs, masks)
        if self.always_greedy:
            best = self.head.sample(outputs, None, masks)[:, : self.head.n_choices]
            chances[:] = 0
            np.put_along_axis(chances, best.astype(int) + self.head.bounds[:-1], 1, axis=1)
        return np.asarray(chances[0] if is_single else chances)

    def set_training_mode(self, mode: bool) -> None:  # noqa: B027  # SB3's tools call it
        """Nothing differs between training and play."""

    def _outputs_in_episode(
        self, batch: Any, state: State, episode_start: np.ndarray | None, deterministic: bool
    ) -> tuple[np.ndarray, State]:
        return self.outputs(batch), state

    def _checked(self, action_masks: Any, n_rows: int) -> Masks:
        if action_masks is None:
            return None
        if not self.head.n_logits:
            raise ZooError("action_masks are for discrete choices, and these actions have none")
        return self.head.masks.checked(action_masks, n_rows)


def as_batch(observation: Any, space: Space) -> tuple[Any, bool]:
    """The observation with a batch axis, and whether it came without one."""
    if isinstance(space, spaces.Dict):
        found = split(observation, space.spaces)
        if len(found) < len(space):
            raise ZooError(f"expected an observation with the parts {list(space)}")
        parts = {key: as_batch(found[key], space[key]) for key in space}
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
