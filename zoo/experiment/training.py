"""One training run, from a checked config to a finished run folder."""

import io
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import ResultsWriter
from stable_baselines3.common.utils import configure_logger
from stable_baselines3.common.vec_env import VecEnv

from zoo.algos.registry import get_algorithm
from zoo.envs.building import make_env
from zoo.envs.recipe import EnvRecipe
from zoo.errors import ZooError
from zoo.experiment.agents import run_info
from zoo.experiment.callbacks import Evaluator, Every, StopOnSignal
from zoo.experiment.config import RunConfig
from zoo.experiment.config_files import write_entry, write_yaml
from zoo.experiment.progress import Progress
from zoo.experiment.runs import Run, claim_run, env_name
from zoo.storage.atomic import write_text

DEFAULT_EVAL_FREQ = 25_000


@dataclass(frozen=True)
class TrainingOptions:
    """How a run is carried out and watched. The names are those of `train`'s flags."""

    log_folder: str | Path = "logs"
    uuid: bool = False
    trained_agent: str | Path | None = None
    eval_freq: int | None = None  # None: every 25,000 steps, skipping some to keep it cheap
    eval_episodes: int = 5
    n_eval_envs: int | None = None  # None: one per episode, up to 16
    eval_env_kwargs: dict[str, Any] = field(default_factory=dict)
    save_freq: int = -1
    tensorboard_log: str | Path | None = None
    log_interval: int = -1
    verbose: int = 1
    progress: bool = False
    n_processes: int | None = None
    device: str = "auto"


@dataclass(frozen=True)
class TrainingResult:
    run: Run
    model: Any
    stopped_by: int | None  # the signal that ended the run early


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
    stopper = StopOnSignal()
    with ExitStack() as stack:
        env = make_env(config.recipe, config.n_envs, n_processes=options.n_processes)
        stack.callback(env.close)
        model = build_model(config, env, options)
        users = [_construct(target, kwargs) for target, kwargs in config.callback]
        eval_env = _make_eval_env(config, options, env, stack)
        model.set_logger(_make_logger(model, config, options))
        stack.callback(model.logger.close)

        stack.enter_context(stopper.listening())
        run = claim_run(Path(options.log_folder), config.algo, config.recipe.env_id, options.uuid)
        _write_settings(run, config, arguments or {})
        stack.enter_context(closing(log_episodes(env, run.folder, config.recipe)))
        watchers, evaluator = _watchers(model, run, config, options, eval_env, stopper)
        if options.verbose:
            print(f"Seed: {config.seed}\nLog path: {run.folder}", flush=True)

        state, started = "failed", time.monotonic()
        run.write_status(state="running")
        try:
            interval = {-1: {}, -2: {"log_interval": None}}.get(
                options.log_interval, {"log_interval": options.log_interval}
            )
            model.learn(config.n_timesteps, [*watchers, *users, *callbacks, stopper], **interval)
            if evaluator:
                evaluator.evaluate_final_model()
            state = "interrupted" if stopper.received else "finished"
        finally:
            model.save(run.final_model)
            run.write_status(
                state=state, timesteps=model.num_timesteps, seconds=time.monotonic() - started
            )
            if options.verbose:
                print(f"Saving to {run.final_model}", flush=True)
    return TrainingResult(run, model, stopper.received)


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
        else:
            model = algorithm(policy, env, **arguments)
    except ZooError:
        raise
    except (AssertionError, TypeError, ValueError, NotImplementedError, RuntimeError) as error:
        # SB3 reports unsupported spaces, devices and policy arguments in all of these ways.
        raise ZooError(f"cannot set up {config.algo} on {config.recipe.env_id}: {error}") from error
    model.run_info = run_info(config.recipe, config.deterministic)
    model.save(io.BytesIO())  # an option that cannot be stored must fail now, not after training
    return model


def log_episodes(env: VecEnv, folder: Path, recipe: EnvRecipe) -> ResultsWriter:
    """Write every env's episodes to one Monitor file, in the order in which they end."""
    started = time.time()
    header: Any = {"t_start": started, "env_id": recipe.env_id}
    writer = ResultsWriter(str(folder / "0"), header, recipe.monitor_kwargs.info_keywords)
    batched: Any = env.unwrapped
    batched.episode_listeners.append(
        lambda episode: writer.write_row(episode | {"t": round(time.time() - started, 6)})
    )
    return writer


def _construct(target: Any, kwargs: dict[str, Any]) -> BaseCallback:
    try:
        return target if isinstance(target, BaseCallback) else target(**kwargs)
    except TypeError as error:
        raise ZooError(f"bad callback: {error}") from error


def _make_eval_env(
    config: RunConfig, options: TrainingOptions, env: VecEnv, stack: ExitStack
) -> VecEnv | None:
    period = DEFAULT_EVAL_FREQ if options.eval_freq is None else options.eval_freq
    if not 0 < period <= config.n_timesteps:
        return None
    recipe = config.recipe.with_env_kwargs(options.eval_env_kwargs)
    n_envs = min(options.n_eval_envs or 16, options.eval_episodes)
    eval_env = make_env(recipe, n_envs, training=False, n_processes=options.n_processes)
    stack.callback(eval_env.close)
    if eval_env.observation_space.shape != env.observation_space.shape:
        raise ZooError("--eval-env-kwargs change the shape of the observations")
    return eval_env


def _watchers(
    model: Any,
    run: Run,
    config: RunConfig,
    options: TrainingOptions,
    eval_env: VecEnv | None,
    stopper: StopOnSignal,
) -> tuple[list[BaseCallback], Evaluator | None]:
    """The callbacks that the options ask for."""
    watchers: list[BaseCallback] = []
    progress = Progress(config.n_timesteps, options.progress or sys.stdout.isatty())
    if options.verbose or options.progress:
        watchers.append(progress)
    if options.save_freq > 0:
        watchers.append(
            Every(options.save_freq, lambda: model.save(run.checkpoint(model.num_timesteps)))
        )
    if eval_env is None:
        return watchers, None
    evaluator = Evaluator(
        model,
        run,
        eval_env,
        config.recipe.with_env_kwargs(options.eval_env_kwargs),
        options.eval_episodes,
        config.deterministic,
        keep_playing=lambda _: stopper.received is None,
    )
    if options.verbose:
        evaluator.listeners.append(progress.show_evaluation)
    action = evaluator.evaluate if options.eval_freq else evaluator.evaluate_if_cheap
    return [*watchers, Every(options.eval_freq or DEFAULT_EVAL_FREQ, action)], evaluator


def _make_logger(model: Any, config: RunConfig, options: TrainingOptions) -> Any:
    """SB3's tables are printed on request; by default the progress display stands in for them."""
    prints_tables = options.verbose >= 2 or (options.verbose and options.log_interval > 0)
    folder = options.tensorboard_log and str(
        Path(options.tensorboard_log, env_name(config.recipe.env_id))
    )
    return configure_logger(int(prints_tables), folder or None, type(model).__name__)


def _write_settings(run: Run, config: RunConfig, arguments: dict[str, Any]) -> None:
    write_entry(run.settings / "config.yml", config.recipe.env_id, config.entry)
    identity = {"algo": config.algo, "env": config.recipe.env_id, "seed": config.seed}
    write_yaml(run.settings / "args.yml", arguments | identity)
    write_text(run.settings / "command.txt", shlex.join(sys.orig_argv) + "\n")
