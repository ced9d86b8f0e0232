"""The Monitor file of a run."""

import os
import time
from pathlib import Path
from typing import Any

from stable_baselines3.common.monitor import ResultsWriter
from stable_baselines3.common.vec_env import VecEnv

from zoo.envs.recipe import EnvRecipe


def cut_back(path: Path, recipe: EnvRecipe, n_bytes: int) -> bool:
    """Keep the whole lines among the first `n_bytes`. Returns whether they were all there."""
    content = path.read_bytes()[:n_bytes] if path.is_file() else b""
    if content.count(b"\n") < 2:  # not even the two lines of its header
        log_episodes(None, path.parent, recipe).close()
    else:
        os.truncate(path, content.rindex(b"\n") + 1)
    return len(content) == n_bytes


def log_episodes(
    env: VecEnv | None, folder: Path, recipe: EnvRecipe, continued_from: float | None = None
) -> ResultsWriter:
    """Write every env's episodes to one Monitor file, in the order in which they end.

    :param continued_from: Add to the file that is there, counting seconds from this time.
    """
    started = continued_from or time.time()
    header: Any = {"t_start": started, "env_id": recipe.env_id}
    keys = recipe.monitor_kwargs.info_keywords
    writer = ResultsWriter(str(folder / "0"), header, keys, override_existing=not continued_from)
    if env:
        batched: Any = env.unwrapped
        batched.episode_listeners.append(
            lambda episode: writer.write_row(episode | {"t": round(time.time() - started, 6)})
        )
    return writer
