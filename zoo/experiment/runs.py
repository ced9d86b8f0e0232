"""Run folders, in RL Zoo's layout: `<logs>/<algo>/<env>_<N>[_<uuid>]/`."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from zoo.errors import ZooError, unknown_name
from zoo.experiment.config_files import shipped_folder
from zoo.storage.atomic import write_text

_RUN_NAME = re.compile(r"(.+?)_(\d+)(_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?")
_CHECKPOINT_NAME = re.compile(r"rl_model_(\d+)_steps\.zip")


def env_name(env_id: str) -> str:
    """An env id as it appears in file names."""
    return env_id.replace("/", "-")


@dataclass(frozen=True)
class Run:
    """Where one run keeps its files."""

    folder: Path
    env_name: str
    number: int = 0

    @property
    def algo(self) -> str:
        return (self.folder.parent if self.number else self.folder).name

    @property
    def final_model(self) -> Path:
        return self.folder / f"{self.env_name}.zip"

    @property
    def best_model(self) -> Path:
        return self.folder / "best_model.zip"

    @property
    def settings(self) -> Path:
        """The folder of `config.yml`, `args.yml` and `command.txt`."""
        return self.folder / self.env_name

    def checkpoint(self, steps: int) -> Path:
        return self.folder / f"rl_model_{steps}_steps.zip"

    def checkpoint_steps(self) -> list[int]:
        matches = (_CHECKPOINT_NAME.fullmatch(path.name) for path in self.folder.iterdir())
        return sorted(int(match[1]) for match in matches if match)

    def write_status(self, **status: Any) -> None:
        write_text(self.folder / "status.json", json.dumps(status, indent=1))


def list_runs(log_folder: Path) -> Iterator[Run]:
    for folder in log_folder.glob("*/*_*"):
        if (match := _RUN_NAME.fullmatch(folder.name)) and folder.is_dir():
            yield Run(folder, match[1], int(match[2]))


def claim_run(log_folder: Path, algo: str, env_id: str, with_uuid: bool = False) -> Run:
    """Create the next run's folder. Runs that start together get different numbers."""
    parent, name = log_folder / algo, env_name(env_id)
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent / ".lock"):
        runs = (run for run in list_runs(log_folder) if (run.algo, run.env_name) == (algo, name))
        number = 1 + max((run.number for run in runs), default=0)
        folder = parent / (f"{name}_{number}" + (f"_{uuid.uuid4()}" if with_uuid else ""))
        folder.mkdir()
    return Run(folder, name, number)


def find_model(
    algo: str | None = None,
    env_id: str | None = None,
    folder: str | Path | None = None,
    exp_id: int = 0,
    *,
    load_best: bool = False,
    load_checkpoint: int | None = None,
    load_last_checkpoint: bool = False,
) -> Path:
    """A model file of the newest run that matches, as `enjoy` chooses it.

    :param folder: By default `logs`, and then the agents that ship with Forest Zoo.
    :param exp_id: 0 is the newest run, N is run N, and -1 means files in `<folder>/<algo>`.
    """

    def model_of(run: Run) -> Path:
        if load_best:
            return run.best_model
        if load_checkpoint is not None:
            return run.checkpoint(load_checkpoint)
        if load_last_checkpoint:
            return run.checkpoint(max(run.checkpoint_steps(), default=0))
        return run.final_model

    roots = [Path(folder)] if folder else [Path("logs"), shipped_folder("trained-agents")]
    if exp_id == -1:
        if not (algo and env_id):
            raise ZooError("--exp-id -1 needs both --algo and --env")
        run = Run(roots[0] / algo, env_name(env_id))
    else:
        run = _newest_run(roots, algo, env_id, exp_id, lambda each: model_of(each).is_file())
    if not model_of(run).is_file():
        models = ", ".join(sorted(path.name for path in run.folder.glob("*.zip"))[:8]) or "no model"
        wanted = "checkpoint" if load_last_checkpoint else model_of(run).name
        raise ZooError(f"{run.folder} has no {wanted} (it holds {models})")
    return model_of(run)


def _newest_run(
    roots: list[Path],
    algo: str | None,
    env_id: str | None,
    exp_id: int,
    has_model: Callable[[Run], bool],
) -> Run:
    runs = [run for root in roots for run in list_runs(root)]
    if not runs:
        raise ZooError(f"there is no run in {roots[0]}; train one first, or name a folder with -f")
    for kind, attribute, wanted in (
        ("algorithm", "algo", algo),
        ("env", "env_name", env_id and env_name(env_id)),
        ("run number", "number", exp_id),
    ):
        present = {str(getattr(run, attribute)) for run in runs}
        if wanted and str(wanted) not in present:
            raise ZooError(f"no such run in {roots[0]}: {unknown_name(kind, wanted, present)}")
        runs = [run for run in runs if not wanted or getattr(run, attribute) == wanted]

    def newness(run: Run) -> tuple[bool, bool, float]:
        # A run that is still training, or that died early, has no final model yet.
        is_usable = run.final_model.is_file() or has_model(run)
        age = run.number if algo and env_id else run.folder.stat().st_mtime
        return is_usable, run.folder.parents[1] == roots[0], age

    return max(runs, key=newness)
