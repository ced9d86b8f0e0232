"""Which saved model a command means."""

import warnings
from collections.abc import Callable
from pathlib import Path

from zoo.envs.ids import stands_in_for
from zoo.envs.recipe import typed_id
from zoo.errors import ZooError
from zoo.experiment.runs import Run, default_folders, env_name, find_runs

_CRASHED = {"failed": "failed", "killed": "was killed"}
_UNFINISHED = _CRASHED | {"interrupted": "was interrupted", "running": "is still training"}


def find_model(
    algo: str | None = None,
    env_id: str | None = None,
    folder: str | Path | None = None,
    exp_id: int = 0,
    *,
    load_best: bool = False,
    load_checkpoint: int | None = None,
    load_last_checkpoint: bool = False,
    must_be_sound: bool = False,
    passing_over: str | None = None,
    tell: Callable[[str], object] = warnings.warn,
) -> Path:
    """A model file of the newest run that matches, passing over those that crashed.

    :param folder: By default `logs`, and then the agents that ship with Forest Zoo.
    :param exp_id: 0 is the newest run, N is run N, and -1 means files in `<folder>/<algo>`.
    :param must_be_sound: If every match crashed, refuse, unless `exp_id` names one.
    :param passing_over: An algorithm whose runs count only if nothing else matches.
    :param tell: Hears of a run that was passed over, or that did not finish.
    """

    def model_of(run: Run) -> Path:
        if load_best:
            return run.best_model
        if load_checkpoint is not None:
            return run.checkpoint(load_checkpoint)
        if load_last_checkpoint:
            steps = run.checkpoint_steps()
            return run.checkpoint(steps[-1]) if steps else run.last_checkpoint
        return run.latest_model

    roots, env_id = [Path(folder)] if folder else default_folders(), env_id and typed_id(env_id)[0]
    if exp_id == -1:
        if not (algo and env_id):
            raise ZooError("--exp-id -1 needs both --algo and --env")
        runs = [Run(roots[0] / algo, env_name(env_id))]
    else:
        runs = _newest_first(roots, algo, env_id, exp_id, lambda each: model_of(each).is_file())
        runs = [run for run in runs if run.algo != passing_over] or runs
    run = next((each for each in runs if each.state() not in _CRASHED), runs[0])
    if not model_of(run).is_file():
        models = ", ".join(sorted(path.name for path in run.folder.glob("*.zip"))[:8]) or "no model"
        wanted = "checkpoint" if load_last_checkpoint else model_of(run).name
        raise ZooError(f"{run.folder} has no {wanted} (it holds {models})")
    if must_be_sound and not exp_id and run.state() in _CRASHED:
        raise ZooError(f"{_fate(run)}; to use it all the same, add --exp-id {run.number}")
    if run is not runs[0]:
        tell(f"{_fate(runs[0])}, so {run.folder} is used; --exp-id chooses another")
    if run.state() in _UNFINISHED:
        tell(f"{_fate(run)}, so its model is not fully trained")
    return model_of(run)


def _fate(run: Run) -> str:
    steps = run.status().get("timesteps")
    when = f" after {steps:,} steps" if isinstance(steps, int) else ""
    return f"{run.folder} {_UNFINISHED.get(run.state(), 'ended')}{when}"


def _newest_first(
    roots: list[Path],
    algo: str | None,
    env_id: str | None,
    exp_id: int,
    has_model: Callable[[Run], bool],
) -> list[Run]:
    """Of the user's own runs that have a model; failing those, of the shipped ones."""
    algos = [algo] if algo else []
    if env_id:
        present = {run.env_name for run in find_runs(roots, algos)}
        if env_name(env_id) not in present:
            env_id = max((each for each in present if stands_in_for(env_id, each)), default=env_id)
    runs = find_runs(roots, algos, [env_id] if env_id else [], exp_id)

    def rank(run: Run) -> tuple[bool, bool]:
        # A run that is still training, or that died early, has no final model yet.
        return run.final_model.is_file() or has_model(run), run.folder.parents[1] == roots[0]

    best = max(map(rank, runs))
    runs = [run for run in runs if rank(run) == best]
    if algo and env_id:
        return sorted(runs, key=lambda run: -run.number)
    return sorted(runs, key=lambda run: -run.folder.stat().st_mtime) if best[1] else runs
