"""The user's own function, playing as a model does."""

import copy
import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from zoo.envs.building import nested_space
from zoo.errors import ZooError
from zoo.spaces import Key, MaskLayout, assemble, choice_sizes, one_per_env, parts_of, split
from zoo.storage.names import import_name

_FUNCTION_NAME = re.compile(r"[\w.]{2,}:[\w.]+")  # one letter would be a Windows drive


def rule_of(teacher: Any) -> Callable[..., Any] | None:
    """The function that `teacher` is, or that `module:function` names. None for anything else."""
    if isinstance(teacher, str) and _FUNCTION_NAME.fullmatch(teacher):
        if not callable(function := import_name(teacher)):
            raise ZooError(f"{teacher} is not a function")
        return function
    return teacher if callable(teacher) else None


class Rule:
    """Stands in for a model. The function gets one observation, as the env gave it."""

    takes_masks = always_greedy = True

    def __init__(self, function: Callable[..., Any], env: VecEnv) -> None:
        self.policy, self.device = self, torch.device("cpu")
        self.function, self._name = function, getattr(function, "__name__", "the rule")
        self._wants_masks = "action_masks" in inspect.signature(function).parameters
        self._actions, self._layout = env.action_space, MaskLayout(env.action_space)
        self._nested = nested_space(env)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, None]:
        if isinstance(batch := copy.deepcopy(observation), dict):
            batch = [
                dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)
            ]
        masks = np.ones((len(batch), self._layout.width), bool)
        masks[:] = True if action_masks is None else action_masks
        rows = [self._checked(self._ask(*each), each[1]) for each in zip(batch, masks, strict=True)]
        parts = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        return one_per_env(self._actions, parts), None

    def _ask(self, seen: Any, mask: np.ndarray) -> Any:
        legal = {"action_masks": mask.copy()} if self._wants_masks else {}
        try:
            return self.function(assemble(self._nested, seen) if self._nested else seen, **legal)
        except Exception as error:
            raise ZooError(f"{self._name} raised {type(error).__name__}: {error}") from error

    def _checked(self, action: Any, mask: np.ndarray) -> dict[Key, np.ndarray]:
        wanted, parts, choices = parts_of(self._actions), {}, []
        try:
            for key, space in wanted.items():
                value = np.reshape(split(action, wanted)[key], space.shape).astype(float)
                if isinstance(space, spaces.Box):
                    value = value.clip(space.low, space.high)
                if not np.isfinite(value).all() or not space.contains(value.astype(space.dtype)):
                    raise ValueError
                if len(choice_sizes(space)):
                    choices += np.ravel(value - getattr(space, "start", 0)).tolist()
                parts[key] = value.astype(space.dtype)
            if any(choice % 1 for choice in choices):
                raise ValueError
        except KeyError, TypeError, ValueError:
            raise ZooError(
                f"{self._name} gave {action!r}, which is not in {self._actions}"
            ) from None
        if not mask[np.array(choices, np.int64) + self._layout.bounds[:-1]].all():
            raise ZooError(f"{self._name} gave {action!r}, which the env's mask forbids")
        return parts
