"""Re-running the best trials and the current settings on seeds that the search never saw."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from zoo.config.resolving import RunConfig
from zoo.display import score_text
from zoo.experiment.evaluation import mean_score
from zoo.jobs.job import Job, Outcome
from zoo.jobs.scheduling import Pool, Task, run_tasks
from zoo.maths.statistics import difference_interval, mean_interval
from zoo.tuning.trials import FIRST_FRESH_SEED, TuningOptions


@dataclass(frozen=True)
class Finalist:
    number: int
    settings: dict[str, Any]  # empty for the current ones
    scores: list[float]  # one per fresh seed; NaN where the run diverged

    @property
    def mean(self) -> float:
        return float(np.nan_to_num(np.mean(self.scores), nan=-np.inf))

    def __str__(self) -> str:
        name = f"Trial {self.number}" + ("" if self.settings else " (the current settings)")
        if n_diverged := int(np.isnan(self.scores).sum()):
            return f"{name}: diverged on {n_diverged} of {len(self.scores)} seeds"
        low, high = mean_interval(self.scores)
        return (
            f"{name}: {score_text(self.mean)}, 95% interval {score_text(low)} to {score_text(high)}"
        )


@dataclass(frozen=True)
class Verdict:
    current: Finalist
    challengers: list[Finalist]

    @property
    def winner(self) -> Finalist | None:
        return max(self.challengers, key=lambda each: each.mean, default=None)

    @property
    def gain_interval(self) -> tuple[float, float]:
        """Widened for the number of challengers, since the best of several is partly luck."""
        assert self.winner
        if self.current.mean == -np.inf < self.winner.mean:
            return np.inf, np.inf
        confidence = 1 - 0.05 / len(self.challengers)
        return difference_interval(self.winner.scores, self.current.scores, confidence)

    @property
    def is_better(self) -> bool:
        return self.winner is not None and self.gain_interval[0] > 0

    @property
    def best(self) -> Finalist:
        """The highest mean, whether or not its lead is certain."""
        return max([self.current, *self.challengers], key=lambda each: each.mean)

    def __str__(self) -> str:
        lines = [f"On {len(self.current.scores)} fresh seeds:"]
        lines += [f"  {each}" for each in (self.current, *self.challengers)]
        if self.winner is None:
            return "\n".join([*lines, "No other trial finished, so the current settings stand."])
        low, high = self.gain_interval
        claim = "better than" if self.is_better else "no better than"
        line = f"The winner, trial {self.winner.number}, is {claim} the current settings"
        if np.isfinite([low, high]).all():
            line += f": the difference is between {score_text(low)} and {score_text(high)}"
        if not self.is_better and self.best is not self.current:
            line += ". Its lead may be chance; a larger --n-final-seeds would tell"
        return "\n".join([*lines, f"{line}."])


def judge(study: optuna.Study, config: RunConfig, options: TuningOptions, pool: Pool) -> Verdict:
    """Each re-run's score is stored in the study, so none is done twice."""
    trials = [each for each in study.trials if "settings" in each.user_attrs]
    current = min((each.number for each in trials if "current" in each.user_attrs), default=0)
    finished = [each for each in trials if each.state == TrialState.COMPLETE and each.params]
    finished.sort(
        key=lambda each: (-(each.value or 0), -np.mean([0, *each.intermediate_values.values()]))
    )
    settings: dict[int, dict[str, Any]] = {current: {}} | {
        each.number: each.user_attrs["settings"] for each in finished[: options.n_finalists]
    }
    first_seed = FIRST_FRESH_SEED + study.user_attrs["seed"] % 2**30
    seeds = range(first_seed, first_seed + options.n_final_seeds)

    def key(number: int, seed: int) -> str:
        return f"fresh/{number}/{seed}/{options.n_final_episodes}"

    def record(name: str, outcome: Outcome) -> str:
        if outcome.state == "failed":
            return "failed"
        score = mean_score(outcome.fresh_episodes) if outcome.state == "finished" else None
        study.set_user_attr(name, score)
        return "diverged" if score is None else score_text(score)

    known, tasks = study.user_attrs, []
    for number, changes in settings.items():
        for count, seed in enumerate(seeds, 1):
            job = Job.of(
                config,
                entry=config.entry | changes,
                seed=seed,
                options={
                    "eval_freq": 0,
                    "device": options.device,
                    "eval_env_kwargs": options.eval_env_kwargs,
                },
                n_fresh_episodes=options.n_final_episodes,
            )
            if key(number, seed) not in known:
                name = f"Trial {number} on fresh seed {count}"
                tasks.append(
                    Task(name, job, config.n_timesteps, partial(record, key(number, seed)))
                )
    run_tasks(pool, iter(tasks), len(tasks), options.verbose)
    known = study.user_attrs
    first, *others = (
        Finalist(
            number, changes, np.array([known[key(number, seed)] for seed in seeds], float).tolist()
        )
        for number, changes in settings.items()
    )
    return Verdict(first, others)
