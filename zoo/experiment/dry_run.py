"""Checking a run without starting it."""

from contextlib import ExitStack
from dataclasses import replace

import torch

from zoo.algos.options import option_defaults
from zoo.algos.registry import get_algorithm
from zoo.experiment.config import SET_BY_FLAGS, RunConfig
from zoo.experiment.config_files import plain
from zoo.experiment.training import TrainingOptions, prepare


def dry_run(config: RunConfig, options: TrainingOptions | None = None) -> str:
    """Build the envs and the model and take one step. Returns each setting, with its source."""
    with ExitStack() as stack:
        model = prepare(config, options or TrainingOptions(), (), stack).model
        model.env.step(model.predict(model.env.reset())[0])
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
    return "\n".join(
        [*lines, *spaces, f"{config.recipe.env_id} took one step. Nothing was written."]
    )


def check_builds(config: RunConfig, options: TrainingOptions) -> None:
    """Raise here what a worker would raise, and leave this process fit to fork."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        dry_run(config, replace(options, device="cpu", n_processes=1))
    finally:
        torch.set_num_threads(n_threads)
