"""Building one env. Workers do this, so nothing here imports torch."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import gymnasium
from ale_py import ALEInterface, LoggerMode
from gymnasium.envs.registration import EnvSpec

from zoo.envs.atari import AtariOptions, TrainingSignal, make_atari
from zoo.envs.recipe import Wrappers
from zoo.envs.tally import Tally
from zoo.errors import ZooError
from zoo.spaces import PLAIN_SPACES, flat_space, is_nested, parts_of, split

REFUSALS = (TypeError, ValueError, KeyError, AssertionError)  # how constructors reject arguments


@dataclass(frozen=True)
class EnvMaker:
    """The part of a recipe that is below the VecEnv."""

    spec: EnvSpec
    kwargs: dict[str, Any]
    atari: AtariOptions | None
    wrappers: Wrappers
    info_keywords: tuple[str, ...]
    training: bool
    step_cap: int | None  # None if the task has a time limit of its own

    def __call__(self) -> gymnasium.Env[Any, Any]:
        cap = math.inf if self.training or self.step_cap is None else self.step_cap
        is_atari = self.atari is not None
        env: gymnasium.Env[Any, Any] = Tally(
            self._bare(), self.info_keywords, cap, is_atari, is_atari and bool(self.step_cap)
        )
        if self.atari and self.training:
            env = TrainingSignal(env, self.atari)
        for wrapper, kwargs in self.wrappers:
            env = wrapped(env, wrapper, kwargs)
        if type(parts_of(env.observation_space).get("mission")).__name__.endswith("MissionSpace"):
            env = import_module("minigrid.wrappers").ImgObsWrapper(env)  # text is no observation
        return with_flat_observations(env)

    def _bare(self) -> gymnasium.Env[Any, Any]:
        kwargs = {"disable_env_checker": True} | self.kwargs
        try:
            if str(self.spec.entry_point).startswith("gymnasium.envs.mujoco"):
                # Or each env prints its warnings, and logs them in the working folder.
                import_module("mujoco").set_mju_user_warning(_warn_once)
            if self.atari:
                ALEInterface.setLoggerMode(LoggerMode.Error)
                return make_atari(self.spec, kwargs, self.atari)
            return gymnasium.make(self.spec, **kwargs)
        except (*REFUSALS, ImportError, gymnasium.error.Error) as error:
            cause = f"{type(error).__name__}: {error}"
            raise ZooError(f"cannot make {self.spec.id}: {cause}") from error


def with_flat_observations(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """Tuples and nested Dicts become one Dict, whose keys are their paths."""
    for part in parts_of(env.observation_space).values():
        if not isinstance(part, PLAIN_SPACES):
            raise ZooError(
                f"unsupported observation space {part}: use Box, Discrete, MultiDiscrete, "
                "MultiBinary, or Dicts and Tuples of those"
            )
    return FlatParts(env) if is_nested(env.observation_space) else env


class FlatParts(gymnasium.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.nested_space, self._keys = env.observation_space, set(parts_of(env.observation_space))
        self.observation_space = flat_space(self.nested_space)

    def observation(self, observation: Any) -> Any:
        return split(observation, self._keys)


def wrapped(env: Any, wrapper: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    try:
        return wrapper(env, **kwargs)
    except REFUSALS as error:
        raise ZooError(f"cannot apply {getattr(wrapper, '__name__', wrapper)}: {error}") from error


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("mujoco").warning("MuJoCo: %s", message)
