"""Asking any VecEnv for its action masks, by sb3-contrib's convention."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from zoo.envs.shard import TERMINAL_MASK, mask_method
from zoo.spaces import MaskLayout


def has_masks(env: VecEnv) -> bool:
    if isinstance(env.unwrapped, DummyVecEnv):
        return mask_method(env.unwrapped.envs[0]) is not None
    return env.has_attr("action_masks") and MaskLayout(env.action_space).width > 0


class MaskReader:
    """Gives None for an env that has no masks."""

    def __init__(self, env: VecEnv) -> None:
        self._env, self._layout = env, MaskLayout(env.action_space) if has_masks(env) else None

    def __call__(self) -> np.ndarray | None:
        if self._layout is None:
            return None
        return self._layout.checked(self._env.env_method("action_masks"), self._env.num_envs)

    def at_time_out(self, info: dict[str, Any]) -> np.ndarray:
        """The mask of an episode's true last state. What is unknown there counts as legal."""
        assert self._layout
        mask = info.get(TERMINAL_MASK, np.zeros(self._layout.width, bool))
        is_known = np.logical_or.reduceat(mask, self._layout.bounds[:-1])
        return np.asarray(mask | ~is_known.repeat(np.diff(self._layout.bounds)))
