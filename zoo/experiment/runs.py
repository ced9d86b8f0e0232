"""Run folders, in RL Zoo's layout: `<logs>/<algo>/<env>_<N>[_<uuid>]/`."""

import json
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.config.files import shipped_folder
from zoo.errors import ZooError, unknown_name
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

    def state(self) -> str:
        """The status's, or `killed` if that says `running` and no process holds the folder."""
        state, lock = str(self.status().get("state", "finished")), self.folder / ".lock"
        if state != "running":
            return state
        try:
            with FileLock(lock).acquire(timeout=0) if lock.exists() else nullcontext():
                return "killed"
        except OSError:  # a timeout is one
            return state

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
        ("env", "env_name", [env_name(each.rpartition(":")[2]) for each in envs]),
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


def log_folder_of(folder: str | None) -> Path:
    """Where a run goes that is made from an agent found with `-f folder`."""
    is_shipped = folder and Path(folder).resolve() == shipped_folder("trained-agents").resolve()
    return Path(folder) if folder and Path(folder).is_dir() and not is_shipped else Path("logs")
