"""A whole study: the trials, the verdict, and the files that it leaves."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from zoo.algos.registry import get_algorithm
from zoo.config.entries import SEARCH
from zoo.config.files import write_entry
from zoo.config.resolving import RunConfig
from zoo.errors import ZooError
from zoo.experiment.dry_run import check_builds
from zoo.experiment.tracking import tracked
from zoo.experiment.training import TrainingOptions
from zoo.figures import bar_chart, trial_history
from zoo.jobs.scheduling import open_pool, run_tasks
from zoo.reports.tables import write_csv
from zoo.storage.atomic import write_text
from zoo.tuning import stored
from zoo.tuning.space import SearchSpace, find_ranges
from zoo.tuning.trials import Trials, TuningOptions
from zoo.tuning.verdict import Verdict, judge

_LEAST_TRIALS_FOR_IMPORTANCE = 3


@dataclass(frozen=True)
class TuningResult:
    study: optuna.Study
    folder: Path
    verdict: Verdict | None  # None if `n_final_seeds` is 0


def tune(
    config: RunConfig, options: TuningOptions | None = None, conf_file: str | Path | None = None
) -> TuningResult:
    """Search around `config`, or go on with the stored study of the same settings and ranges.

    :param conf_file: A file whose `search` replaces the shipped ranges.
    """
    options = options or TuningOptions()
    if options.n_final_seeds == 1:
        raise ZooError("an interval needs --n-final-seeds of 2 or more; 0 skips the re-runs")
    if teacher := get_algorithm(config.algo).taught_by:
        raise ZooError(f"a {config.algo} is distilled, not tuned: tune {teacher}, and distil that")
    ranges = find_ranges(config, conf_file)
    space = SearchSpace(ranges, config)
    grid_size = sum(1 for _ in space.grid()) + 1 if options.sampler == "grid" else None
    root = stored.studies_folder(options.log_folder, config.algo)
    with ExitStack() as stack:
        pool = stack.enter_context(
            open_pool(options.n_jobs, options.ray, max(1, options.num_threads))
        )
        device = "cpu" if options.ray else options.device
        check_builds(
            config, TrainingOptions(eval_env_kwargs=options.eval_env_kwargs, device=device)
        )
        storage = stored.open_storage(options.storage, root)
        study = stored.open_study(storage, options.study_name, config, ranges)
        folder = root / re.sub(r"[^\w.-]|^\.", "_", study.study_name)
        writer = options.tracking and stack.enter_context(tracked(config, options.tracking))
        if options.verbose:
            print(f"Study: {study.study_name}\nLog path: {folder}", flush=True)

        def on_score(number: int, score: float) -> None:
            if writer:
                writer.write({"trial/score": score}, {}, number)

        trials = Trials(study, space, config, options, on_score)
        try:
            n_trials = max(0, min(trials.n_left(), grid_size or trials.n_left()))
            run_tasks(pool, trials.tasks(), n_trials, options.verbose)
        finally:
            trials.give_back_unfinished()
            write_csv(folder / "trials.csv", _trial_rows(study, space))
        if not options.no_optim_plots:
            _draw(study, folder)
        verdict = judge(study, config, options, pool) if options.n_final_seeds else None
    _write_best(study, config, verdict, folder)
    if options.verbose:
        print(verdict or "No trial was re-run, so the best score is partly luck.")
        print(f"Train with the best settings: -c {folder / 'best.yml'}")
    return TuningResult(study, folder, verdict)


def _write_best(
    study: optuna.Study, config: RunConfig, verdict: Verdict | None, folder: Path
) -> None:
    if verdict:
        settings = verdict.best.settings
        write_text(folder / "verdict.txt", f"{verdict}\n")
    else:
        has_scores = study.get_trials(False, [TrialState.COMPLETE])
        settings = study.best_trial.user_attrs["settings"] if has_scores else {}
        (folder / "verdict.txt").unlink(missing_ok=True)
    entry = {key: value for key, value in config.entry.items() if key != SEARCH}
    write_entry(folder / "best.yml", config.recipe.env_id, entry | settings)


def _trial_rows(study: optuna.Study, space: SearchSpace) -> list[dict[str, Any]]:
    return [
        {
            "number": trial.number,
            "state": trial.state.name,
            "value": trial.value,
            "seed": trial.user_attrs.get("seed"),
            "seconds": trial.duration and round(trial.duration.total_seconds(), 2),
            **{
                name: trial.user_attrs.get("settings", {}).get(name) for name in space.distributions
            },
            "note": trial.user_attrs.get(
                "note", "current" in trial.user_attrs and "the current settings"
            )
            or "",
        }
        for trial in study.trials
    ]


def _draw(study: optuna.Study, folder: Path) -> None:
    def scores(state: TrialState) -> dict[int, float]:
        trials = study.get_trials(False, [state])
        return {each.number: each.value for each in trials if each.value is not None}

    finished = study.get_trials(False, [TrialState.COMPLETE])
    current = next((each.value for each in finished if "current" in each.user_attrs), None)
    pruned = scores(TrialState.PRUNED)
    trial_history(
        folder / "history.png", study.study_name, scores(TrialState.COMPLETE), pruned, current
    )
    sampled = optuna.create_study(direction="maximize")
    sampled.add_trials(each for each in finished if each.params)
    if len(sampled.trials) >= _LEAST_TRIALS_FOR_IMPORTANCE:
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        importance = optuna.importance.get_param_importances(sampled, evaluator=evaluator)
        bar_chart(folder / "importance.png", study.study_name, importance, "importance (PED-ANOVA)")
