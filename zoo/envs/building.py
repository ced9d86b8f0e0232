"""From a recipe to a VecEnv."""

import os
import sys
import time
from contextlib import ExitStack, closing
from typing import Any

import gymnasium
import numpy as np
import psutil
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack

from zoo.envs.atari import AtariOptions
from zoo.envs.batched import BatchedVecEnv
from zoo.envs.normalizing import normalize
from zoo.envs.recipe import EnvRecipe, typed_id
from zoo.envs.shard import EnvFactory, mask_method
from zoo.envs.single import EnvMaker, with_flat_observations, wrapped
from zoo.kernels import get_num_threads
from zoo.memory import check_fits
from zoo.policies.heads import Head
from zoo.spaces import flat_space, is_nested, split
from zoo.workers import can_travel

EVALUATION_STEP_CAP = 30_000  # for envs with no time limit of their own
_MAX_DEFAULT_PROCESSES = 8
_ENVS_THAT_ALWAYS_FIT = 256
# A round trip to a worker takes about 0.15 ms, so its share of a step must take longer than that.
_MIN_SECONDS_PER_PROCESS = 0.0003
_WITHOUT_A_DISPLAY = {"MUJOCO_GL": "egl", "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}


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
        recipe = EnvRecipe(env_id=typed_id(recipe)[0])
    asked = recipe
    if render_mode and not has_display():
        for name, value in _WITHOUT_A_DISPLAY.items():
            os.environ.setdefault(name, value)
    if render_mode and _can_render(recipe, render_mode):
        recipe = recipe.with_env_kwargs({"render_mode": render_mode})
    factory = _maker(recipe, training)
    if n_envs > _ENVS_THAT_ALWAYS_FIT:
        check_fits(
            n_envs * _bytes_per_env(factory),
            f"{n_envs:,} copies of {recipe.env_id}",
            "lower n_envs",
        )
    if n_processes is None:
        n_processes = 1 if render_mode else _worthwhile_processes(factory, n_envs)
    env = BatchedVecEnv(factory, n_envs, n_processes)
    env.recipe = asked
    return with_vec_wrappers(env, recipe, training)


def with_vec_wrappers(env: VecEnv, recipe: EnvRecipe, training: bool) -> VecEnv:
    for wrapper, kwargs in recipe.vec_env_wrapper:
        env = wrapped(env, wrapper, kwargs)
    if recipe.normalize:
        env = normalize(env, recipe.normalize, training)
    if recipe.frame_stack and recipe.frame_stack > 1:
        env = wrapped(env, VecFrameStack, {"n_stack": recipe.frame_stack})
    return env


def usable_env(env: Any) -> Any:
    """An id, an env or a VecEnv from the user, with observations that SB3 can take."""
    if isinstance(env, str):
        return make_env(env)
    if env is None or not is_nested(env.observation_space):
        return env
    return FlatObservations(env) if isinstance(env, VecEnv) else with_flat_observations(env)


class FlatObservations(VecEnvWrapper):
    def __init__(self, venv: VecEnv) -> None:
        self._space: Any = flat_space(venv.observation_space)
        super().__init__(venv, self._space)

    def reset(self) -> Any:
        return split(self.venv.reset(), self._space.spaces)

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if (last := info.get("terminal_observation")) is not None:
                info["terminal_observation"] = split(last, self._space.spaces)
        return split(observations, self._space.spaces), rewards, dones, infos


def nested_space(env: VecEnv) -> Any:
    """The env's own Tuples or Dicts of observations, if they were flattened."""
    return env.get_attr("nested_space", 0)[0] if env.has_attr("nested_space") else None


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _maker(recipe: EnvRecipe, training: bool) -> EnvMaker:
    spec, kwargs, wrappers, atari = recipe.spec, recipe.make_kwargs, recipe.env_wrapper, None
    if recipe.is_atari:  # SB3's wrapper is read as settings
        settings = dict(wrappers).get(AtariWrapper, {})
        atari = wrapped(None, lambda _, **given: AtariOptions(**given), settings)
        wrappers = tuple(entry for entry in wrappers if entry[0] is not AtariWrapper)
    is_timed = (kwargs.get("max_episode_steps") or spec.max_episode_steps or -1) > 0
    keywords, cap = recipe.monitor_kwargs.info_keywords, None if is_timed else EVALUATION_STEP_CAP
    return EnvMaker(spec, kwargs, atari, wrappers, keywords, training, cap)


def _can_render(recipe: EnvRecipe, render_mode: str) -> bool:
    with closing(_maker(recipe, training=False)()) as env:
        return render_mode in env.metadata.get("render_modes", ())


def _bytes_per_env(factory: EnvFactory) -> float:
    with ExitStack() as stack:
        stack.enter_context(factory())  # the first also loads libraries
        before = psutil.Process().memory_info().rss
        for _ in range(8):
            stack.enter_context(factory()).reset()
        return float(psutil.Process().memory_info().rss - before) / 8


def _worthwhile_processes(factory: EnvFactory, n_envs: int) -> int:
    most = min(n_envs, get_num_threads(), _MAX_DEFAULT_PROCESSES)
    if most == 1 or not can_travel(factory):
        return 1
    with factory() as env:
        env.reset()
        durations = []
        for _ in range(9):
            action, start = _legal_action(env), time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            durations.append(time.perf_counter() - start)
            if terminated or truncated:
                env.reset()
    return max(1, min(most, int(n_envs * sorted(durations)[4] / _MIN_SECONDS_PER_PROCESS)))


def _legal_action(env: gymnasium.Env[Any, Any]) -> Any:
    mask_of = mask_method(env)
    if mask_of is None:
        return env.action_space.sample()
    head = Head(env.action_space)
    return head.random_actions(1, np.random.default_rng(), head.masks.checked(mask_of(), 1))[0]
