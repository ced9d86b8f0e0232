"""A new run, from a checked config to a finished run folder."""

import io
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import VecEnv

from zoo.algos.registry import get_algorithm
from zoo.config.entries import shipped_file
from zoo.config.files import plain, write_entry, write_yaml
from zoo.config.resolving import RunConfig, teachers_config
from zoo.envs.building import make_env
from zoo.errors import ZooError
from zoo.experiment.agents import Agent, load_agent, run_info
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
    if get_algorithm(config.algo).taught_by:
        return _train_and_distill(config, options, callbacks, arguments)
    with ExitStack() as stack:
        session = prepare(config, options, callbacks, stack)
        session.open_logger()
        root = Path(options.log_folder)
        with new_run(root, config.algo, config.recipe.env_id, options.uuid) as run:
            write_settings(run, session.config, arguments or {})
            log_episodes(None, run.folder, config.recipe).close()
            run.write_status(state="running")
            session.save_checkpoint(run)
        stack.enter_context(run.locked())
        return session.learn(run)


def _train_and_distill(
    config: RunConfig,
    options: TrainingOptions,
    callbacks: Sequence[BaseCallback],
    arguments: dict[str, Any] | None,
) -> TrainingResult:
    from zoo.experiment.distilling import distill  # it imports Matplotlib

    teacher = train(teachers_config(config), options, callbacks, arguments)
    if teacher.stopped_by:
        return teacher
    recipe = teachers_config(config).recipe
    with load_agent(teacher.run.final_model, packages=config.packages, recipe=recipe) as agent:
        found = distill(
            agent,
            seed=config.seed,
            log_folder=options.log_folder,
            verbose=options.verbose,
            entry=config.entry,
            **config.options,
        )
    status = found.run.status()
    found.run.write_status(
        **status | {"seconds": status["seconds"] + teacher.run.status()["seconds"]}
    )
    return TrainingResult(found.run, found.model, None)


def prepare(
    config: RunConfig, options: TrainingOptions, callbacks: Sequence[BaseCallback], stack: ExitStack
) -> Session:
    """Build a new run's envs and model, and write nothing. `stack` closes them."""
    env = make_env(config.recipe, config.n_envs, n_processes=options.n_processes)
    stack.callback(env.close)
    model = build_model(config, env, options)
    if options.trained_agent:
        config = _with_the_saved_policy(config, model, options.trained_agent)
    session = Session(model, config, options, callbacks, stack)
    if options.teacher is not None or options.dataset is not None:
        from zoo.experiment.starting import start  # it imports the table readers

        agent = Agent(model, env, config.recipe, config.deterministic, config.feature_names)
        report = start(agent, options.teacher, options.dataset, config.packages)
        if options.verbose:
            print(report, flush=True)
    return session


def build_model(config: RunConfig, env: VecEnv, options: TrainingOptions) -> Any:
    """A new model for `env`, or `options.trained_agent` with the config's hyperparameters."""
    algorithm, policy = get_algorithm(config.algo), config.policy
    if policy in ("MlpPolicy", "MlpLstmPolicy") and isinstance(env.observation_space, spaces.Dict):
        policy = policy.replace("Mlp", "MultiInput")
    arguments = config.options | {"seed": config.seed, "device": options.device}
    if config.noise_type:
        shape = env.action_space.shape or ()
        noise = NormalActionNoise if config.noise_type == "normal" else OrnsteinUhlenbeckActionNoise
        arguments["action_noise"] = noise(np.zeros(shape), np.full(shape, config.noise_std))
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
        model.memory_needed(config.n_timesteps)  # which makes a baseline's buffer
    except ZooError:
        raise
    except (AssertionError, TypeError, ValueError, RuntimeError, MemoryError) as error:
        # SB3 reports unsupported spaces, devices and policy arguments in all of these ways.
        raise ZooError(f"cannot set up {config.algo} on {config.recipe.env_id}: {error}") from error
    model.run_info = run_info(config.recipe, config.deterministic, config.feature_names)
    model.save(io.BytesIO())  # an option that cannot be stored must fail now, not after training
    return model


def _with_the_saved_policy(config: RunConfig, model: Any, path: str | Path) -> RunConfig:
    """A saved policy keeps its shape. The run records that, and refuses a wish for another."""
    saved, entry = model.options.get("policy_kwargs") or {}, dict(config.entry)
    is_shipped = config.sources.get("policy_kwargs", "").startswith(str(shipped_file(config.algo)))
    for name, wanted in {} if is_shipped else (config.options.get("policy_kwargs") or {}).items():
        if saved.get(name) != wanted:
            raise ZooError(
                f"policy_kwargs cannot change with -i: {path} has {name}="
                f"{plain(saved.get(name, 'its default'))}, not {plain(wanted)}"
            )
    entry.pop("policy_kwargs", None)
    entry |= {"policy_kwargs": saved} if saved else {}
    if isinstance(model.options["policy"], str):
        entry["policy"] = model.options["policy"]
    return config.model_copy(update={"entry": entry})


def write_settings(run: Run, config: RunConfig, arguments: dict[str, Any]) -> None:
    write_entry(run.settings / "config.yml", config.recipe.env_id, config.entry)
    identity = {"algo": config.algo, "env": config.recipe.env_id, "seed": config.seed}
    write_yaml(run.settings / "args.yml", arguments | identity)
    write_text(run.settings / "command.txt", shlex.join(sys.orig_argv) + "\n")
