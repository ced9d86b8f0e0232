"""From a recipe to a VecEnv."""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from importlib import import_module
from typing import Any, SupportsFloat

import gymnasium
import psutil
from ale_py import ALEInterface, LoggerMode
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

from zoo.envs.atari import AtariOptions, TrainingSignal, make_atari
from zoo.envs.batched import BatchedVecEnv
from zoo.envs.normalizing import normalize
from zoo.envs.recipe import EnvRecipe
from zoo.envs.shard import EnvFactory
from zoo.errors import ZooError
from zoo.kernels import get_num_threads
from zoo.memory import check_fits

EVALUATION_STEP_CAP = 30_000  # for envs with no time limit of their own
_MAX_DEFAULT_PROCESSES = 8
_ENVS_THAT_ALWAYS_FIT = 256
# A round trip to a worker takes about 0.15 ms, so its share of a step must take longer than that.
_MIN_SECONDS_PER_PROCESS = 0.0003
_REFUSALS = (TypeError, ValueError, KeyError, AssertionError)  # how constructors reject arguments
_WITHOUT_A_DISPLAY = {"MUJOCO_GL": "egl", "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
_PLAIN_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def make_env(
    recipe: EnvRecipe | str,
    n_envs: int = 1,
    *,
    training: bool = True,
    n_processes: int | None = None,
    render_mode: str | None = None,
) -> VecEnv:
    """Build the VecEnv of a recipe, or of a bare env id.

    :param training: False gives whole games, raw rewards and a frozen normaliser.
    :param n_processes: How many processes share the envs; by default, as many as make it faster.
    :param render_mode: Leave it unset unless rendering: some envs are much slower with one.
        An env that lacks the mode is built without it.
    """
    if isinstance(recipe, str):
        recipe = EnvRecipe(env_id=recipe)
    if render_mode and not has_display():
        for name, value in _WITHOUT_A_DISPLAY.items():
            os.environ.setdefault(name, value)
    if render_mode and _can_render(recipe, render_mode):
        recipe = recipe.with_env_kwargs({"render_mode": render_mode})
    if recipe.family == "mujoco":  # or each env prints its warnings, and logs them in this folder
        import_module("mujoco").set_mju_user_warning(_warn_once)
    factory = partial(_make_one, recipe, recipe.spec, recipe.is_atari, training)
    if n_envs > _ENVS_THAT_ALWAYS_FIT:
        check_fits(
            n_envs * _bytes_per_env(factory),
            f"{n_envs:,} copies of {recipe.env_id}",
            "lower n_envs",
        )
    if n_processes is None:
        n_processes = 1 if render_mode else _worthwhile_processes(factory, n_envs)
    env: VecEnv = BatchedVecEnv(factory, n_envs, n_processes)
    for wrapper, kwargs in recipe.vec_env_wrapper:
        env = _wrapped(env, wrapper, kwargs)
    if recipe.normalize:
        env = normalize(env, recipe.normalize, training)
    if recipe.frame_stack and recipe.frame_stack > 1:
        env = _wrapped(env, VecFrameStack, {"n_stack": recipe.frame_stack})
    return env


def _make_one(
    recipe: EnvRecipe, spec: EnvSpec, is_atari: bool, training: bool
) -> gymnasium.Env[Any, Any]:
    wrappers = [
        entry for entry in recipe.env_wrapper if not is_atari or entry[0] is not AtariWrapper
    ]
    kwargs = {"disable_env_checker": True} | recipe.make_kwargs
    try:
        atari = AtariOptions(**dict(recipe.env_wrapper).get(AtariWrapper, {}))
        if is_atari:
            ALEInterface.setLoggerMode(LoggerMode.Error)
        env = make_atari(spec, kwargs, atari) if is_atari else gymnasium.make(spec, **kwargs)
    except (*_REFUSALS, ImportError, gymnasium.error.Error) as error:
        raise ZooError(f"cannot make {recipe.env_id}: {type(error).__name__}: {error}") from error
    if not training and not has_time_limit(recipe, spec):
        env = TimeLimit(env, EVALUATION_STEP_CAP)
    env = monitor = Monitor(env, info_keywords=recipe.monitor_kwargs.info_keywords)
    if is_atari and training:
        env = TrainingSignal(env, atari)
    for wrapper, wrapper_kwargs in wrappers:
        env = _wrapped(env, wrapper, wrapper_kwargs)
    _check_observation_space(env.observation_space)
    return _ReportCutEpisodes(env, monitor, is_atari) if wrappers else env


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("mujoco").warning("MuJoCo: %s", message)


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _can_render(recipe: EnvRecipe, render_mode: str) -> bool:
    with closing(_make_one(recipe, recipe.spec, recipe.is_atari, training=False)) as env:
        return render_mode in env.metadata.get("render_modes", ())


def _wrapped(env: Any, wrapper: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    try:
        return wrapper(env, **kwargs)
    except _REFUSALS as error:
        raise ZooError(f"cannot apply {getattr(wrapper, '__name__', wrapper)}: {error}") from error


def has_time_limit(recipe: EnvRecipe, spec: EnvSpec) -> bool:
    """Whether running out of time is part of the task, and not a cap of ours or the emulator's."""
    return (recipe.make_kwargs.get("max_episode_steps") or spec.max_episode_steps or -1) > 0


def _check_observation_space(space: gymnasium.Space[Any]) -> None:
    for part in space.values() if isinstance(space, spaces.Dict) else [space]:
        if not isinstance(part, _PLAIN_SPACES):
            raise ZooError(
                f"unsupported observation space {part}: use Box, Discrete, MultiDiscrete, "
                "MultiBinary or one Dict of those (gymnasium.wrappers.FlattenObservation converts)"
            )


def _bytes_per_env(factory: EnvFactory) -> float:
    with ExitStack() as stack:
        stack.enter_context(factory())  # the first also loads libraries
        before = psutil.Process().memory_info().rss
        for _ in range(8):
            stack.enter_context(factory()).reset()
        return float(psutil.Process().memory_info().rss - before) / 8


def _worthwhile_processes(factory: EnvFactory, n_envs: int) -> int:
    most = min(n_envs, get_num_threads(), _MAX_DEFAULT_PROCESSES)
    if most == 1:
        return 1
    with factory() as env:
        env.reset()
        durations = []
        for _ in range(9):
            action, start = env.action_space.sample(), time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            durations.append(time.perf_counter() - start)
            if terminated or truncated:
                env.reset()
    return max(1, min(most, int(n_envs * sorted(durations)[4] / _MIN_SECONDS_PER_PROCESS)))


class _ReportCutEpisodes(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Give a raw score to episodes that a wrapper ends, which the Monitor below it never sees."""

    def __init__(self, env: gymnasium.Env[Any, Any], monitor: Monitor[Any, Any], is_atari: bool):
        super().__init__(env)
        self._monitor, self._is_atari = monitor, is_atari

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        is_over = self._monitor.needs_reset or truncated or (terminated and not self._is_atari)
        if is_over and (terminated or truncated) and "episode" not in info:
            rewards, seconds = self._monitor.rewards, time.time() - self._monitor.t_start
            info = info | {
                "episode": {"r": round(sum(rewards), 6), "l": len(rewards), "t": seconds}
            }
        return observation, reward, terminated, truncated, info
