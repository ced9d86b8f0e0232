"""Turning a study's trials into jobs, and their outcomes into its records."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from zoo.config.resolving import RunConfig
from zoo.display import score_text
from zoo.experiment.tracking import Tracking
from zoo.jobs.job import Job, Outcome, Report
from zoo.jobs.scheduling import Task
from zoo.tuning import stored
from zoo.tuning.space import SearchSpace

_COUNTED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING)
FIRST_FRESH_SEED = 2**31  # the seeds of trials are below it


@dataclass(frozen=True)
class TuningOptions:
    """The names are those of `train`'s flags."""

    n_trials: int = 500
    max_total_trials: int | None = None
    n_jobs: int | None = None
    ray: str | None = None
    num_threads: int = -1  # per job, on Ray
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    pruner: Literal["median", "halving", "none"] = "median"
    n_startup_trials: int = 10
    n_evaluations: int | None = None
    storage: str | None = None
    study_name: str | None = None
    n_finalists: int = 3
    n_final_seeds: int = 5
    n_final_episodes: int = 20
    optimization_log_path: str | Path | None = None
    no_optim_plots: bool = False
    log_folder: str | Path = "logs"
    eval_episodes: int = 5
    eval_env_kwargs: dict[str, Any] = field(default_factory=dict)
    device: str = "auto"
    verbose: int = 1
    tracking: Tracking | None = None


class Trials:
    """Asks the study for trials. Each has its own seeds, for its run and for the sampler."""

    def __init__(
        self,
        study: optuna.Study,
        space: SearchSpace,
        config: RunConfig,
        options: TuningOptions,
        on_score: Callable[[int, float], None],
    ) -> None:
        self._study, self._space, self._config, self._options = study, space, config, options
        self._on_score, self._open = on_score, dict[int, optuna.Trial]()
        self._taken: set[int] = set()
        self._n_evaluations = options.n_evaluations or min(
            max(config.n_timesteps // 100_000, 4), 10
        )
        study.pruner = {
            "median": optuna.pruners.MedianPruner(
                options.n_startup_trials, self._n_evaluations // 3 + 1
            ),
            "halving": optuna.pruners.SuccessiveHalvingPruner(1, reduction_factor=3),
            "none": optuna.pruners.NopPruner(),
        }[options.pruner]

    def n_left(self, n_started: int = 0) -> int:
        options, states = self._options, [trial.state for trial in self._study.get_trials(False)]
        if options.max_total_trials:
            return options.max_total_trials - sum(state in _COUNTED for state in states)
        return options.n_trials - n_started

    def tasks(self) -> Iterator[Task]:
        study, n_started = self._study, 0
        while self._make_ready() and self.n_left(n_started) > 0:
            trial = study.ask()
            self._open[trial.number] = trial
            trial.set_user_attr("owner", stored.owner())
            seed, sampler_seed = (
                np.random.SeedSequence([study.user_attrs["seed"], trial.number]).generate_state(2)
                >> 1
            )
            study.sampler = self._sampler(int(sampler_seed))
            if "current" not in trial.user_attrs:
                for name, distribution in self._space.distributions.items():
                    _suggest(trial, name, distribution)
            trial.set_user_attr("seed", trial.user_attrs.get("seed", int(seed)))
            trial.set_user_attr("settings", self._space.settings(trial.params))
            n_started += 1
            yield self._task(trial)

    def give_back_unfinished(self) -> None:
        for number in self._open:
            stored.retry(self._study, self._study.trials[number], counts_against_it=False)

    def _make_ready(self) -> bool:
        """Queue what must come next, if anything. False once a grid has no point left."""
        study = self._study
        stored.retry_abandoned_trials(study)
        trials = [each for each in study.get_trials(False) if each.state != TrialState.FAIL]
        if any(each.state == TrialState.WAITING for each in trials):
            return True
        if not any("current" in each.user_attrs for each in trials):
            study.enqueue_trial({}, {"current": True})
        elif self._options.sampler == "grid":
            tried = {repr(sorted(each.params.items())) for each in trials}
            untried = (
                point for point in self._space.grid() if repr(sorted(point.items())) not in tried
            )
            if (point := next(untried, None)) is None:
                return False
            study.enqueue_trial(point)
        return True

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        if self._options.sampler != "tpe":
            return optuna.samplers.RandomSampler(seed)
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            return optuna.samplers.TPESampler(
                n_startup_trials=self._options.n_startup_trials,
                seed=seed,
                multivariate=True,
                group=True,  # the trial of the current settings has no parameters
                constant_liar=True,
            )

    def _task(self, trial: optuna.Trial) -> Task:
        config, options, budget = self._config, self._options, self._config.n_timesteps
        job = Job.of(
            config,
            entry=config.entry | trial.user_attrs["settings"],
            seed=trial.user_attrs["seed"],
            options={
                "eval_freq": min(budget, budget // self._n_evaluations + 1),  # and one at the end
                "eval_episodes": options.eval_episodes,
                "eval_env_kwargs": options.eval_env_kwargs,
                "device": options.device,
            },
            returns_files=bool(options.optimization_log_path),
        )
        scores: dict[int, float] = {}
        on_outcome, on_report = (
            partial(self._end, trial, scores),
            partial(self._judge, trial, scores),
        )
        return Task(f"Trial {trial.number}", job, budget, on_outcome, on_report)

    def _judge(self, trial: optuna.Trial, scores: dict[int, float], report: Report) -> bool:
        # Any report speaks for all of this driver's trials, some of which may be waiting to start.
        for each in self._open.values():
            if time.time() - each.user_attrs["owner"]["seen"] > stored.SECONDS_BETWEEN_HEARTBEATS:
                with self._unless_taken(each):
                    each.set_user_attr("owner", stored.owner())
        if report.score is not None:
            is_new, scores[report.steps] = report.steps not in scores, report.score
            if is_new and report.steps < self._config.n_timesteps:
                with self._unless_taken(trial):
                    trial.report(report.score, len(scores))
                    return "current" in trial.user_attrs or not trial.should_prune()
        return trial.number not in self._taken

    @contextmanager
    def _unless_taken(self, trial: optuna.Trial) -> Iterator[None]:
        """After a long silence, another driver gives a trial up for lost and queues it again."""
        try:
            yield
        except UpdateFinishedTrialError:
            self._taken.add(trial.number)

    def _end(self, trial: optuna.Trial, scores: dict[int, float], outcome: Outcome) -> str:
        line = "another driver took it over while this one was silent"
        with self._unless_taken(trial):
            trial.set_user_attr("owner", stored.owner())
            line = self._record(trial, scores, outcome)
        del self._open[trial.number]
        return line

    def _record(self, trial: optuna.Trial, scores: dict[int, float], outcome: Outcome) -> str:
        tell = partial(self._study.tell, trial)
        if outcome.message:
            trial.set_user_attr("note", outcome.message.strip().splitlines()[-1])
        if outcome.state == "finished":
            tell(score := scores[max(scores)])
            self._on_score(trial.number, score)
            best = self._study.best_trial
            line = f"{score_text(score)} (best: {score_text(best.value or 0)}, trial {best.number})"
        elif outcome.state == "failed":
            tell(state=TrialState.FAIL)
            line = "failed"
        else:
            tell(state=TrialState.PRUNED)
            line = f"pruned, as {outcome.message}" if outcome.message else "pruned"
        if folder := self._options.optimization_log_path:
            outcome.write_files(Path(folder, f"trial_{trial.number}"))
        settings = trial.user_attrs["settings"] or "the current settings"
        return f"{line} with {settings}" if self._options.verbose > 1 else line


def _suggest(trial: optuna.Trial, name: str, distribution: Any) -> None:
    if isinstance(distribution, optuna.distributions.CategoricalDistribution):
        trial.suggest_categorical(name, distribution.choices)
    else:
        is_whole = isinstance(distribution, optuna.distributions.IntDistribution)
        suggest: Any = trial.suggest_int if is_whole else trial.suggest_float
        suggest(name, distribution.low, distribution.high, log=distribution.log)
