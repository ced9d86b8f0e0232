"""Recording an agent's play as logs."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from zoo.envs.building import make_env, nested_space, with_vec_wrappers
from zoo.envs.masks import MaskReader
from zoo.errors import ZooError
from zoo.experiment.agents import as_agent
from zoo.experiment.evaluation import MOST_ENVS_IN_PLAY
from zoo.experiment.naming import logged_names
from zoo.logs.files import check_writable, write_logs
from zoo.logs.steps import Logs, check_size, column_names
from zoo.spaces import parts_of, split


def collect(
    agent: Any,
    path: str | Path | None = None,
    n_timesteps: int = 100_000,
    env: Any = None,
    *,
    seed: int = 0,
    deterministic: bool | None = None,
) -> Logs:
    """Record whole episodes of an agent, a model, a model file or a rule, to `n_timesteps` or more.

    Observations and rewards are the env's own, before any normaliser or frame stack.

    :param path: A `.csv` or `.parquet` file, or a new folder for a Minari dataset.
    :param env: An id or a recipe; by default the agent's own.
    """
    if path is not None:
        check_writable(Path(path))
    with ExitStack() as stack:
        given = stack.enter_context(as_agent(agent, env))
        if (recipe := given.recipe) is None:
            raise ZooError("collecting builds its own envs: pass a registered id or an EnvRecipe")
        bare = recipe.model_copy(
            update={"vec_env_wrapper": (), "normalize": None, "frame_stack": None}
        )
        tap = stack.enter_context(closing(_Tap(make_env(bare, MOST_ENVS_IN_PLAY, training=False))))
        check_size(n_timesteps, len(column_names(tap.observation_space, "obs")))
        names, space = logged_names(given), nested_space(tap) or tap.observation_space
        player = stack.enter_context(
            as_agent(given, with_vec_wrappers(tap, recipe, training=False))
        )
        if deterministic is not None:
            player = replace(player, deterministic=deterministic)
        episodes, n_steps = list[list[tuple[Any, ...]]](), 0
        for count, _ in enumerate(player.play(None, seed)):
            episodes.append(tap.episodes[count % tap.num_envs])
            if (n_steps := n_steps + len(episodes[-1])) >= n_timesteps:
                break
    seen, actions, masks, rewards, lasts, is_cut = zip(
        *(x for each in episodes for x in each), strict=True
    )
    ended = np.array([each is not None for each in lasts])

    def stacked(rows: Any, space: Any) -> dict[Any, np.ndarray]:
        parts = [split(row, parts_of(space)) for row in rows]
        return {
            k: np.array([x[k] for x in parts], part.dtype) for k, part in parts_of(space).items()
        }

    logs = Logs(
        space,
        tap.action_space,
        stacked(seen, tap.observation_space),
        stacked(actions, tap.action_space),
        np.array(rewards, float),
        ended & ~np.array(is_cut),
        ended,
        None if masks[0] is None else np.array(masks),
        names,
        stacked([each for each in lasts if each is not None], tap.observation_space),
    )
    if path is not None:
        write_logs(logs, Path(path))
    return logs


class _Tap(VecEnvWrapper):
    """Notes each env's first episode after a reset."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self._read_masks = MaskReader(venv)

    def reset(self) -> Any:
        self.episodes: list[list[tuple[Any, ...]]] = [[] for _ in range(self.num_envs)]
        self._seen, self._is_playing = self.venv.reset(), np.ones(self.num_envs, bool)
        return self._seen

    def step_async(self, actions: np.ndarray) -> None:
        self._actions, self._masks = actions, self._read_masks()
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        before: Any = self._seen
        self._seen, rewards, dones, infos = self.venv.step_wait()
        for index in np.flatnonzero(self._is_playing):
            seen = (
                {k: x[index] for k, x in before.items()}
                if isinstance(before, dict)
                else before[index]
            )
            mask, info = None if self._masks is None else self._masks[index], infos[index]
            end = (info.get("terminal_observation"), info.get("TimeLimit.truncated", False))
            self.episodes[index].append((seen, self._actions[index], mask, rewards[index], *end))
        self._is_playing &= ~dones
        return self._seen, rewards, dones, infos
