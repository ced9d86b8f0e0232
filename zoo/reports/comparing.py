"""Training a grid of algorithms, envs and seeds, and reporting on it."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from zoo.config.files import plain
from zoo.config.resolving import RunConfig
from zoo.display import score_text
from zoo.errors import JobError, ZooError, unknown_name
from zoo.experiment.agents import load_agent
from zoo.experiment.dry_run import check_builds
from zoo.experiment.evaluation import MOST_ENVS_IN_PLAY, Episode, mean_score
from zoo.experiment.runs import Run, env_name, list_runs, new_run
from zoo.experiment.training import TrainingOptions
from zoo.jobs.job import Job, Outcome
from zoo.jobs.scheduling import Task, open_pool, run_tasks
from zoo.kernels import get_num_threads
from zoo.reports.curves import CurveOptions
from zoo.reports.records import RunRecord
from zoo.reports.summary import write_report
from zoo.storage.atomic import write_text


def compare(
    configs: Sequence[RunConfig],
    seeds: Sequence[int],
    log_folder: str | Path = "logs",
    output: str | Path | None = None,
    *,
    n_episodes: int = 20,
    baseline: str | None = None,
    n_jobs: int | None = None,
    ray: str | None = None,
    n_threads: int = 1,
    device: str = "auto",
    verbose: int = 1,
) -> list[dict[str, Any]]:
    """Run each config on each seed, unless the log folder has that run. Returns the table's rows.

    :param output: For the table and the curves; by default `report` in the log folder.
    :param n_episodes: Fresh episodes that score each final model.
    :param n_jobs: Runs at once; by default one per core, or as many as the cluster takes.
    :param n_threads: For each run on Ray.
    """
    root = Path(log_folder)
    if baseline and baseline not in (algos := {config.algo for config in configs}):
        raise unknown_name("baseline", baseline, algos)
    for config in configs:
        check_builds(config, TrainingOptions(eval_freq=0, device="cpu" if ray else device))
    existing = [RunRecord(run) for run in list_runs(root) if run.fresh_scores.is_file()]
    runs: dict[tuple[int, int], Run] = {}
    diverged, tasks = [], []

    def keep(place: tuple[int, int], job: Job, outcome: Outcome) -> str:
        if outcome.state != "finished":
            diverged.append(f"{job.algo} on {job.env_id}, seed {job.seed}: {outcome.message}")
            return outcome.state
        with new_run(root, job.algo, job.env_id) as runs[place]:
            outcome.write_files(runs[place].folder)
            _write_scores(runs[place], outcome.fresh_episodes, job)
        return score_text(mean_score(outcome.fresh_episodes))

    for seed in dict.fromkeys(seeds):
        for index, config in enumerate(configs):
            options = {"eval_freq": 0, "device": device}
            job = Job.of(
                config, seed=seed, options=options, n_fresh_episodes=n_episodes, returns_files=True
            )
            if done := next((each.run for each in existing if _is_run_of(each, job)), None):
                runs[index, seed] = done
                _top_up_scores(done, job, device)
            else:
                name = f"{job.algo} on {job.env_id}, seed {seed}"
                tasks.append(Task(name, job, config.n_timesteps, partial(keep, (index, seed), job)))
    if verbose:
        print(f"{len(tasks)} runs to train, {len(runs)} already finished", flush=True)
    n_jobs = n_jobs if ray else min(len(tasks), n_jobs or get_num_threads())
    with open_pool(n_jobs, ray, n_threads) as pool:
        run_tasks(pool, iter(tasks), len(tasks), verbose)
    if diverged:  # a table without those seeds would flatter the algorithm
        raise JobError(f"no report, as a run diverged: {diverged[0]}")
    records = [RunRecord(run) for _, run in sorted(runs.items(), key=lambda item: item[0])]
    return write_report(
        records, Path(output or root / "report"), baseline, ("steps", "time"), CurveOptions()
    )


def _identity(job: Job) -> Any:
    return json.loads(json.dumps([job.algo, job.env_id, job.seed, plain(job.entry)]))


def _is_run_of(record: RunRecord, job: Job) -> bool:
    run = record.run
    if (run.algo, run.env_name) != (job.algo, env_name(job.env_id)):
        return False
    return record.is_finished and _read_scores(run)["job"] == _identity(job)


def _read_scores(run: Run) -> dict[str, Any]:
    try:
        return dict(json.loads(run.fresh_scores.read_bytes()))
    except ValueError as error:
        raise ZooError(f"cannot read {run.fresh_scores}: {error}") from None


def _write_scores(run: Run, episodes: Sequence[Episode], job: Job) -> None:
    scores = {
        "seeds": [each.seed for each in episodes],
        "scores": [each.score for each in episodes],
    }
    write_text(run.fresh_scores, json.dumps(scores | {"job": _identity(job)}))


def _top_up_scores(run: Run, job: Job, device: str) -> None:
    """Score a finished run again if another number of episodes is asked for."""
    if len(_read_scores(run)["scores"]) != job.n_fresh_episodes:
        n_envs = min(job.n_fresh_episodes, MOST_ENVS_IN_PLAY)
        with load_agent(run.final_model, n_envs, packages=job.packages, device=device) as agent:
            _write_scores(run, list(agent.play(job.n_fresh_episodes, job.seed)), job)
