"""A new run, from a checked config to a finished run folder."""

import io
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from zoo.algos.registry import get_algorithm
from zoo.envs.building import make_env
from zoo.errors import ZooError
from zoo.experiment.agents import run_info
from zoo.experiment.config import RunConfig
from zoo.experiment.config_files import write_entry, write_yaml
from zoo.experiment.monitoring import log_episodes
from zoo.experiment.runs import Run, new_run
from zoo.experiment.session import Session, TrainingOptions, TrainingResult
from zoo.storage.atomic import write_text


def train(
    config: RunConfig,
    options: TrainingOptions | None = None,
    callbacks: Sequence[BaseCallback] = (),
    arguments: dict[str, Any] | None = None,
) -> TrainingResult:
    """Train, and save the model however the run ends. `arguments` go into `args.yml`.

    Everything is built before the run folder, so that bad input leaves nothing behind.
    """
    options = options or TrainingOptions()
    with ExitStack() as stack:
        session = prepare(config, options, callbacks, stack)
        session.open_logger()
        root = Path(options.log_folder)
        with new_run(root, config.algo, config.recipe.env_id, options.uuid) as run:
            _write_settings(run, config, arguments or {})
            write_text(run.settings / "command.txt", shlex.join(sys.orig_argv) + "\n")
            log_episodes(None, run.folder, config.recipe).close()
            run.write_status(state="running")
            session.save_checkpoint(run)
        stack.enter_context(run.locked())
        return session.learn(run)


def prepare(
    config: RunConfig, options: TrainingOptions, callbacks: Sequence[BaseCallback], stack: ExitStack
) -> Session:
    """Build a new run's envs and model, and write nothing. `stack` closes them."""
    env = make_env(config.recipe, config.n_envs, n_processes=options.n_processes)
    stack.callback(env.close)
    return Session(build_model(config, env, options), config, options, callbacks, stack)


def build_model(config: RunConfig, env: VecEnv, options: TrainingOptions) -> Any:
    """A new model for `env`, or `options.trained_agent` with the config's hyperparameters."""
    algorithm, policy = get_algorithm(config.algo), config.policy
    if policy == "MlpPolicy" and isinstance(env.observation_space, spaces.Dict):
        policy = "MultiInputPolicy"
    arguments = config.options | {"seed": config.seed, "device": options.device}
    try:
        if options.trained_agent:
            arguments.pop("policy_kwargs", None)  # the saved policy keeps its shape
            model = algorithm.load(
                options.trained_agent, env, packages=config.packages, **arguments
            )
            if bool(model.saved_normalizer) != bool(config.recipe.normalize):
                raise ZooError(f"{options.trained_agent} and the config disagree on 'normalize'")
            model.num_timesteps = model._episode_num = 0
            model.ep_info_buffer.clear()
            if (buffer := Run(Path(options.trained_agent).parent, "").replay_buffer).is_file():
                model.load_replay_buffer(buffer)
        else:
            model = algorithm(policy, env, **arguments)
    except ZooError:
        raise
    except (AssertionError, TypeError, ValueError, RuntimeError, MemoryError) as error:
        # SB3 reports unsupported spaces, devices and policy arguments in all of these ways.
        raise ZooError(f"cannot set up {config.algo} on {config.recipe.env_id}: {error}") from error
    model.run_info = run_info(config.recipe, config.deterministic, config.feature_names)
    model.save(io.BytesIO())  # an option that cannot be stored must fail now, not after training
    return model


def _write_settings(run: Run, config: RunConfig, arguments: dict[str, Any]) -> None:
    write_entry(run.settings / "config.yml", config.recipe.env_id, config.entry)
    identity = {"algo": config.algo, "env": config.recipe.env_id, "seed": config.seed}
    write_yaml(run.settings / "args.yml", arguments | identity)
