"""Run folders, in RL Zoo's layout: `<logs>/<algo>/<env>_<N>[_<uuid>]/`."""

import json
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.errors import ZooError, unknown_name
from zoo.experiment.config_files import shipped_folder
from zoo.storage.atomic import write_text

_RUN_NAME = re.compile(r"(.+?)_(\d+)(_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?")
_CHECKPOINT_NAME = re.compile(r"rl_model_(\d+)_steps\.zip")


def env_name(env_id: str) -> str:
    """An env id as it appears in file names."""
    return env_id.replace("/", "-")


@dataclass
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
    def last_checkpoint(self) -> Path:
        """The one that `resume` goes on from."""
        return self.folder / "checkpoint.zip"

    @property
    def replay_buffer(self) -> Path:
        return self.folder / "replay_buffer.zip"

    @property
    def monitor(self) -> Path:
        return self.folder / "0.monitor.csv"

    @property
    def evaluations(self) -> Path:
        return self.folder / "evaluations.npz"

    @property
    def fresh_scores(self) -> Path:
        """What `compare` measured of the final model."""
        return self.folder / "scores.json"

    @property
    def latest_model(self) -> Path:
        """The final model, or the checkpoint while the run trains and after it was killed."""
        is_saved = self.final_model.is_file() and self.status().get("state") != "running"
        return (
            self.final_model
            if is_saved or not self.last_checkpoint.is_file()
            else self.last_checkpoint
        )

    @property
    def settings(self) -> Path:
        """The folder of `config.yml`, `args.yml` and `command.txt`."""
        return self.folder / self.env_name

    def checkpoint(self, steps: int) -> Path:
        return self.folder / f"rl_model_{steps}_steps.zip"

    def checkpoint_steps(self) -> list[int]:
        matches = (_CHECKPOINT_NAME.fullmatch(path.name) for path in self.folder.iterdir())
        return sorted(int(match[1]) for match in matches if match)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that trains in this folder."""
        try:
            held = FileLock(self.folder / ".lock").acquire(timeout=1)
        except Timeout:
            raise ZooError(f"another process is training in {self.folder}") from None
        with held:
            yield

    def status(self) -> dict[str, Any]:
        """Empty for a run that RL Zoo wrote."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.folder / "status.json").read_bytes()))
        return {}

    def write_status(self, **status: Any) -> None:
        write_text(self.folder / "status.json", json.dumps(status, indent=1))


def list_runs(log_folder: Path) -> Iterator[Run]:
    for folder in log_folder.glob("*/*_*"):
        if (match := _RUN_NAME.fullmatch(folder.name)) and folder.is_dir():
            yield Run(folder, match[1], int(match[2]))


def default_folders() -> list[Path]:
    return [Path("logs"), shipped_folder("trained-agents")]


def find_runs(
    folders: Sequence[Path], algos: Sequence[str] = (), envs: Sequence[str] = (), number: int = 0
) -> list[Run]:
    """The runs that match, in order. A name that matches none is an error."""
    order = attrgetter("algo", "env_name", "number")
    runs = [run for folder in folders for run in sorted(list_runs(folder), key=order)]
    if not runs:
        raise ZooError(
            f"there is no run in {folders[0]}; train one first, or name a folder with -f"
        )
    for kind, attribute, wanted in (
        ("algorithm", "algo", algos),
        ("env", "env_name", list(map(env_name, envs))),
        ("run number", "number", [str(number)] if number else []),
    ):
        present = {str(getattr(run, attribute)) for run in runs}
        for name in set(wanted) - present:
            raise ZooError(f"no such run in {folders[0]}: {unknown_name(kind, name, present)}")
        runs = [run for run in runs if not wanted or str(getattr(run, attribute)) in wanted]
    return runs


@contextmanager
def new_run(
    log_folder: Path, algo: str, env_id: str, with_uuid: bool = False, number: int = 0
) -> Iterator[Run]:
    """Yield a hidden folder to fill, and then give it its name: no one ever sees half a run.

    :param number: 0 takes the next; runs that start together get different ones. Any other
        replaces the run that has it.
    """
    parent, name = log_folder / algo, env_name(env_id)
    run = Run(parent / f".{uuid.uuid4().hex}", name)
    run.folder.mkdir(parents=True)
    draft = run.folder
    try:
        yield run
        with FileLock(parent / ".lock"):
            runs = (
                each for each in list_runs(log_folder) if (each.algo, each.env_name) == (algo, name)
            )
            run.number = number or 1 + max((each.number for each in runs), default=0)
            folder = parent / (f"{name}_{run.number}" + (f"_{uuid.uuid4()}" if with_uuid else ""))
            replaced = folder.rename(f"{draft}.old") if folder.exists() else None
            run.folder = draft.rename(folder)
            draft = replaced or draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def run_of(model_file: Path, env_id: str) -> Run:
    """The run that a model file is in."""
    match = _RUN_NAME.fullmatch(model_file.parent.name)
    return Run(model_file.parent, env_name(env_id), int(match[2]) if match else 0)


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
            steps = run.checkpoint_steps()
            return run.checkpoint(steps[-1]) if steps else run.last_checkpoint
        return run.latest_model

    roots = [Path(folder)] if folder else default_folders()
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
    runs = find_runs(roots, [algo] if algo else [], [env_id] if env_id else [], exp_id)

    def newness(run: Run) -> tuple[bool, bool, float]:
        # A run that is still training, or that died early, has no final model yet.
        is_usable = run.final_model.is_file() or has_model(run)
        is_own = run.folder.parents[1] == roots[0]  # of the shipped agents, the first is taken
        age = run.number if algo and env_id else is_own * run.folder.stat().st_mtime
        return is_usable, is_own, age

    return max(runs, key=newness)
