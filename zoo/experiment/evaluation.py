"""Scores: whole, unclipped episodes, from seeds that training does not use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

from zoo.envs.building import has_time_limit
from zoo.envs.recipe import EnvRecipe
from zoo.policies.array_policy import ArrayPolicy

# Drawn training seeds are below 2**31. Picking the best model uses the first range, so that
# reported scores, from the second, are not biased by the pick.
SELECTION_SEED = 4_000_000_000
_FRESH_SEED = 4_100_000_000
MOST_ENVS_IN_PLAY = 16


@dataclass(frozen=True)
class Episode:
    seed: int
    score: float
    length: int
    capped: bool  # it was cut by a safety limit that is not part of the task
    success: bool | None


def fresh_seed(seed: int) -> int:
    """The first episode seed of a reported evaluation."""
    return _FRESH_SEED + seed * 10_007 % 100_000_000


def play_episodes(
    model: Any,
    env: VecEnv,
    recipe: EnvRecipe,
    first_seed: int,
    deterministic: bool,
    n_episodes: int | None = None,
    on_step: Callable[[int], bool] = lambda steps: True,
    on_decision: Callable[[Any, np.ndarray], None] = lambda observations, actions: None,
) -> Iterator[Episode]:
    """Play episode k from `first_seed + k`, as many side by side as `env` has envs.

    Every episode that starts is played to its end, so short ones are not favoured.

    :param n_episodes: None goes on for as long as the caller asks for more.
    :param on_step: Gets the number of episodes that just advanced; False abandons the play.
    :param on_decision: Gets what the model saw, and what it chose.
    """
    is_task_timed = has_time_limit(recipe, recipe.spec)
    played = 0
    while n_episodes is None or played < n_episodes:
        width = env.num_envs if n_episodes is None else min(env.num_envs, n_episodes - played)
        seed, finished = first_seed + played, dict[int, Episode]()
        env.seed(seed)
        observations, state, dones = env.reset(), None, np.ones(env.num_envs, bool)
        with _own_randomness(model, seed), _parking(env.unwrapped):
            while len(finished) < width:
                actions, state = model.predict(observations, state, dones, deterministic)
                on_decision(observations, actions)
                observations, _, dones, infos = env.step(actions)
                if not on_step(width - len(finished)):
                    return
                for index in np.flatnonzero(dones[:width]).tolist():
                    info = infos[index]
                    if index not in finished and "episode" in info:
                        finished[index] = Episode(
                            seed + index,
                            float(info["episode"]["r"]),
                            int(info["episode"]["l"]),
                            bool(info["TimeLimit.truncated"]) and not is_task_timed,
                            None if info.get("is_success") is None else bool(info["is_success"]),
                        )
        yield from (finished[index] for index in range(width))
        played += width


@contextmanager
def _parking(batched: Any) -> Iterator[None]:
    batched.park_finished = True
    try:
        yield
    finally:
        batched.park_finished = False


@contextmanager
def _own_randomness(model: Any, seed: int) -> Iterator[None]:
    """Sampled play repeats under a seed, and leaves the generators of training as they were."""
    if isinstance(model.policy, ArrayPolicy):
        model.policy.rng = np.random.default_rng([seed, 1])
    numpy_state = np.random.get_state()  # noqa: NPY002  # SB3's DQN explores with it
    np.random.seed(seed % 2**32)  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
            torch.manual_seed(seed)
            yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
