"""Checking a run without starting it."""

import io
import time
import warnings
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from zoo.algos.options import option_defaults
from zoo.algos.registry import get_algorithm
from zoo.config.files import plain
from zoo.config.resolving import SET_BY_FLAGS, RunConfig, teachers_config
from zoo.experiment.checkpoints import state_in_play
from zoo.experiment.training import TrainingOptions, build_model, prepare
from zoo.storage.values import encode

# Under these limits the first update comes at once, by the same code.
_AT_MOST = {
    "n_steps": 16,
    "n_epochs": 1,
    "learning_starts": 0,
    "buffer_size": 1 << 16,
    "n_episodes": 1,
    "population": 2,
    "n_starts": 1,
    "max_episode_steps": 16,
    "n_delta": 1,
    "n_top": 1,
}
_LONGEST_SECONDS = 5.0


class _Rehearsal(BaseCallback):
    """Stops once an update is done and an episode has ended, or else at its limits."""

    def __init__(self, most_steps: int) -> None:
        super().__init__()
        self._most_steps, self._n_batches = most_steps, 0
        self._deadline = float("inf")

    def _on_rollout_start(self) -> None:
        self._n_batches += 1
        if self._n_batches == 2:
            self._deadline = time.monotonic() + _LONGEST_SECONDS

    def _on_step(self) -> bool:
        is_done = self._n_batches > 1 and bool(self.model.ep_info_buffer)
        return not is_done and self.n_calls < self._most_steps and time.monotonic() < self._deadline


def dry_run(config: RunConfig, options: TrainingOptions | None = None) -> str:
    """Build everything, and rehearse a short update. Returns each setting, with its source."""
    model = _rehearse(config, options or TrainingOptions(), most_steps=2048)
    defaults = {"n_envs": config.n_envs, "deterministic": config.deterministic}
    defaults |= option_defaults(get_algorithm(config.algo))
    rows = [(key, value, config.sources.get(key, "given")) for key, value in config.entry.items()]
    rows += [
        (key, value, "default")
        for key, value in defaults.items()
        if key not in config.entry and key not in SET_BY_FLAGS
    ]
    rows += [("seed", config.seed, config.sources.get("seed", "given"))]
    lines = [f"{key:22} {plain(value)!s:28} {source}" for key, value, source in rows]
    spaces = [f"Observations: {model.observation_space}", f"Actions: {model.action_space}"]
    done = f"Rehearsed {model.num_timesteps:,} steps on {config.recipe.env_id}."
    return "\n".join([*lines, *spaces, f"{done} Nothing was written."])


def check_builds(config: RunConfig, options: TrainingOptions) -> None:
    """Raise here what a worker would raise at its start."""
    _rehearse(config, replace(options, n_processes=1), most_steps=_AT_MOST["n_steps"] + 1)


def _rehearse(config: RunConfig, options: TrainingOptions, most_steps: int) -> Any:
    if get_algorithm(config.algo).taught_by:
        config = teachers_config(config)
    given = option_defaults(get_algorithm(config.algo)) | config.options
    short = {
        name: min(most, most if given[name] is None else given[name])
        for name, most in _AT_MOST.items()
        if name in given
    }
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):  # of the short batch
        env = prepare(config, options, (), stack).model.env
        config = config.model_copy(update={"options": config.options | short})
        model = build_model(config, env, replace(options, trained_agent=None))
        model.set_logger(Logger(None, []))
        model.learn(config.n_timesteps, _Rehearsal(most_steps))
        model.save_with(io.BytesIO(), resume=encode(state_in_play(model)))
    return model
