"""The state of a recipe's VecEnv in mid-episode, as plain data."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

from zoo.envs.batched import BatchedVecEnv
from zoo.errors import ZooError

_STATELESS = (VecTransposeImage, VecExtractDictObs, VecCheckNan)


class NotRestorableError(ZooError):
    """The envs cannot be put back where they were. The message says why."""


def snapshot(env: VecEnv) -> dict[str, Any]:
    """Everything but the normaliser's statistics, which are part of the model."""
    batched: Any = env.unwrapped
    arrays = [array.copy() for array in _wrapper_arrays(env, strict=False)]
    return {"episodes": batched.episode_states(), "seen": batched.observations, "wrappers": arrays}


def restore(env: VecEnv, state: dict[str, Any]) -> list[str]:
    """Put a new `env` in a snapshot's state, and check that it shows what the old one did.

    Returns the names of the envs' attributes that are not as they were.
    """
    batched = env.unwrapped
    assert isinstance(batched, BatchedVecEnv)
    targets = _wrapper_arrays(env, strict=True)
    if None in state["episodes"]:
        raise NotRestorableError("an episode was too long to keep its actions")
    differing = batched.replay_episodes(state["episodes"])
    try:
        np.testing.assert_equal(batched.observations, state["seen"])
    except AssertionError:
        raise NotRestorableError("the env does not repeat itself from its generator") from None
    for target, saved in zip(targets, state["wrappers"], strict=True):
        target[...] = saved
    return differing


def _wrapper_arrays(env: VecEnv, strict: bool) -> list[np.ndarray]:
    arrays = []
    while isinstance(env, VecEnvWrapper):
        if type(env) is VecNormalize:
            arrays.append(env.returns)
        elif type(env) is VecFrameStack:
            stack: Any = env.stacked_obs
            parts = getattr(stack, "sub_stacked_observations", {"": stack}).values()
            arrays += [part.stacked_obs for part in parts]
        elif strict and type(env) not in _STATELESS:
            raise NotRestorableError(f"the state of {type(env).__name__} is not saved")
        env = env.venv
    return arrays
