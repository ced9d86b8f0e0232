"""Taking stacked observations apart, so that a replay buffer need not repeat frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecTransposeImage


class Stacking(NamedTuple):
    """How many frames an observation holds, and along which axis, counted from the end."""

    n_frames: int = 1
    axis: int = -1

    def split(self, observations: np.ndarray) -> list[np.ndarray]:
        """Views of the frames, oldest first."""
        if self.n_frames == 1:
            return [observations]
        return np.split(observations, self.n_frames, self.axis)

    def join(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        return frames[0] if self.n_frames == 1 else np.concatenate(frames, self.axis)


def stacking_of(env: VecEnv | None) -> Stacking:
    """Frames only repeat if stacking is the last thing that changes their values."""
    is_transposed = isinstance(env, VecTransposeImage) and not env.skip
    stack = env.venv if isinstance(env, VecTransposeImage) else env
    if not isinstance(stack, VecFrameStack) or not isinstance(stack.observation_space, spaces.Box):
        return Stacking()
    is_first_axis = is_transposed or stack.stacked_obs.channels_first
    n_axes = len(stack.observation_space.shape)
    return Stacking(stack.stacked_obs.n_stack, -n_axes if is_first_axis else -1)
