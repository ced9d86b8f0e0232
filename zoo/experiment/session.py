"""One stretch of training in a run folder: what watches it, and what it saves."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import configure_logger

from zoo.config.resolving import RunConfig
from zoo.envs.building import make_env
from zoo.errors import ZooError
from zoo.experiment.callbacks import Evaluator, Every
from zoo.experiment.checkpoints import Checkpointer, state_in_play
from zoo.experiment.evaluation import MOST_ENVS_IN_PLAY, Episode
from zoo.experiment.monitoring import cut_back, log_episodes
from zoo.experiment.progress import Progress
from zoo.experiment.runs import Run, env_name
from zoo.experiment.signals import EnvHung, StopOnSignal
from zoo.experiment.tracking import Tracking, tracked
from zoo.memory import check_fits
from zoo.storage.atomic import remove_leftovers
from zoo.storage.values import encode

DEFAULT_EVAL_FREQ = 25_000
# These decide what a run's folder holds, so a resumed run keeps them.
KEPT_OPTIONS = (
    "eval_freq",
    "eval_episodes",
    "n_eval_envs",
    "eval_env_kwargs",
    "save_freq",
    "save_replay_buffer",
    "log_interval",
)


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
    save_replay_buffer: bool = False
    tensorboard_log: str | Path | None = None
    log_interval: int = -1
    verbose: int = 1
    progress: bool = False
    n_processes: int | None = None
    device: str = "auto"
    tracking: Tracking | None = None
    resumable: bool = True  # False writes no checkpoint
    on_evaluation: Callable[[int, list[Episode]], None] | None = None  # gets steps and episodes
    teacher: Any = None  # a model, its file, a function, or `module:function`
    dataset: str | Path | None = None  # logs to start from


@dataclass(frozen=True)
class TrainingResult:
    run: Run
    model: Any
    stopped_by: int | None  # the signal that ended the run early

    def __repr__(self) -> str:
        return f"<TrainingResult in {self.run.folder}: {repr(self.model).strip('<>')}>"


class Session:
    """One stretch of training, in a new run or a resumed one. `stack` closes what it opens."""

    def __init__(
        self,
        model: Any,
        config: RunConfig,
        options: TrainingOptions,
        callbacks: Sequence[BaseCallback],
        stack: ExitStack,
    ) -> None:
        model.check_can_learn()
        remedy = "lower n_envs, n_steps, or the size of the buffer or the policy"
        check_fits(model.memory_needed(config.n_timesteps), f"{config.algo} as set", remedy)
        self.model, self.config, self._options, self._stack = model, config, options, stack
        self._callbacks = [*(_construct(*each) for each in config.callback), *callbacks]
        self._stopper, self._evaluator = StopOnSignal(), self._make_evaluator()
        self._started = time.time()

    def go_back_to(self, run: Run, history: dict[str, Any]) -> None:
        """Forget what the folder learned after its checkpoint, since that is about to recur."""
        self._started = time.time() - float(history["seconds"])
        if self._evaluator:
            results = {
                int(steps): [Episode(*fields) for fields in episodes]
                for steps, episodes in history["evaluations"]
            }
            self._evaluator.go_back_to(run, results)
        if not cut_back(run.monitor, self.config.recipe, int(history["monitor_bytes"])):
            print(f"{run.monitor} was missing or cut short, so the curve lacks earlier episodes")
        remove_leftovers(run.folder)

    def save_checkpoint(self, run: Run) -> None:
        if not self._options.resumable:
            return
        results = self._evaluator.results if self._evaluator else {}
        history = {
            "seconds": time.time() - self._started,
            "monitor_bytes": run.monitor.stat().st_size,
            "evaluations": [[steps, list(map(astuple, each))] for steps, each in results.items()],
        }
        resume = {
            "n_timesteps": self.config.n_timesteps,
            "callback": encode(
                [each for each in self.config.callback if isinstance(each[0], type)]
            ),
            "options": {name: encode(getattr(self._options, name)) for name in KEPT_OPTIONS},
            "history": history,
            "play": encode(state_in_play(self.model)),
        }
        self.model.save_with(run.last_checkpoint, resume=resume)

    def learn(self, run: Run) -> TrainingResult:
        model, options, stopper = self.model, self._options, self._stopper
        self._stack.enter_context(stopper.listening())
        self._stack.enter_context(
            closing(log_episodes(model.env, run.folder, self.config.recipe, self._started))
        )
        if options.verbose:
            if self.config.origin:
                print(f"Settings: {self.config.origin}")
            print(f"Seed: {self.config.seed}\nLog path: {run.folder}", flush=True)
        interval = {-1: {}, -2: {"log_interval": None}}.get(
            options.log_interval, {"log_interval": options.log_interval}
        )
        run.write_status(state="running")
        try:
            steps_left = self.config.n_timesteps - model.num_timesteps
            model._total_timesteps = self.config.n_timesteps  # a larger budget stretches schedules
            keeper = Checkpointer(lambda: self.save_checkpoint(run), lambda: bool(stopper.received))
            callbacks = [keeper, *self._watchers(run), *self._callbacks, stopper]
            model.learn(steps_left, callbacks, reset_num_timesteps=False, **interval)
            if keeper.is_between_batches:
                self.save_checkpoint(run)
            if self._evaluator and not stopper.received:
                self._evaluator.evaluate(run)  # the last update gets its chance to be the best
        except EnvHung:
            print("An env did not answer, so the last checkpoint stands.", file=sys.stderr)
        except BaseException:
            with suppress(OSError, ZooError):  # the first error is the one to show
                self._save_model(run, "failed")
            raise
        self._save_model(run, "interrupted" if stopper.received else "finished")
        return TrainingResult(run, model, stopper.received)

    def _save_model(self, run: Run, state: str) -> None:
        steps, seconds = self.model.num_timesteps, time.time() - self._started
        try:
            self.model.save(run.final_model)
            if self._options.save_replay_buffer and getattr(self.model, "replay_buffer", None):
                self.model.save_replay_buffer(run.replay_buffer)
        except OSError, ZooError:
            state = "failed"
            raise
        finally:
            run.write_status(state=state, timesteps=steps, seconds=seconds)
        if self._options.verbose:
            print(f"Saving to {run.final_model}", flush=True)

    def _make_evaluator(self) -> Evaluator | None:
        config, options = self.config, self._options
        if options.eval_freq is not None and options.eval_freq <= 0:
            return None
        recipe = config.recipe.with_env_kwargs(options.eval_env_kwargs)
        n_envs = min(options.n_eval_envs or MOST_ENVS_IN_PLAY, options.eval_episodes)
        env = make_env(recipe, n_envs, training=False, n_processes=options.n_processes)
        self._stack.callback(env.close)
        if (
            env.unwrapped.observation_space.shape
            != self.model.env.unwrapped.observation_space.shape
        ):
            raise ZooError("--eval-env-kwargs change the shape of the observations")
        return Evaluator(
            self.model,
            env,
            options.eval_episodes,
            config.deterministic,
            keep_playing=lambda _: not self._stopper.is_overdue,
        )

    def _watchers(self, run: Run) -> list[BaseCallback]:
        """The callbacks that the options ask for."""
        model, options, evaluator = self.model, self._options, self._evaluator
        watchers: list[BaseCallback] = []
        progress = Progress(self.config.n_timesteps, options.progress or sys.stdout.isatty())
        if options.verbose or options.progress:
            watchers.append(progress)
        if options.save_freq > 0:
            watchers.append(
                Every(options.save_freq, lambda: model.save(run.checkpoint(model.num_timesteps)))
            )
        if evaluator:
            listeners = [options.verbose and progress.show_evaluation, options.on_evaluation]
            evaluator.listeners += [each for each in listeners if callable(each)]
            action = evaluator.evaluate if options.eval_freq else evaluator.evaluate_if_cheap

            def unless_at_the_end() -> None:
                if model.num_timesteps < self.config.n_timesteps:  # then the last update is awaited
                    action(run)

            watchers.append(Every(options.eval_freq or DEFAULT_EVAL_FREQ, unless_at_the_end))
        return watchers

    def open_logger(self) -> None:
        """SB3's tables are printed on request; by default the progress display stands in."""
        options = self._options
        prints_tables = options.verbose >= 2 or (options.verbose and options.log_interval > 0)
        folder = options.tensorboard_log and str(
            Path(options.tensorboard_log, env_name(self.config.recipe.env_id))
        )
        logger = configure_logger(int(prints_tables), folder or None, type(self.model).__name__)
        self._stack.callback(logger.close)
        if options.tracking:
            writer = self._stack.enter_context(tracked(self.config, options.tracking))
            logger.output_formats.append(writer)
        self.model.set_logger(logger)


def _construct(target: Any, kwargs: dict[str, Any]) -> BaseCallback:
    try:
        return target if isinstance(target, BaseCallback) else target(**kwargs)
    except TypeError as error:
        raise ZooError(f"bad callback: {error}") from error
