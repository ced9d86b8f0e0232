"""Where studies are kept, and what their trials record.

A study's attributes: `algo`, `env`, `entry`, `search`, `seed`, `opened` (a time), and one
`fresh/<trial>/<seed>/<episodes>` per re-run. A trial's: `settings` (on top of `entry`), `seed`,
`owner`, and `current` on the one with no changes.
"""

import hashlib
import json
import re
import socket
import time
from pathlib import Path
from typing import Any

import optuna
import psutil
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL

from zoo.config.entries import SEARCH
from zoo.config.files import plain
from zoo.config.resolving import RunConfig
from zoo.errors import ZooError, unknown_name
from zoo.experiment.runs import env_name

SECONDS_BETWEEN_HEARTBEATS = 30
_SECONDS_UNTIL_STALE = 600
_MAX_RETRIES = 2


def studies_folder(log_folder: str | Path, algo: str) -> Path:
    return Path(log_folder, algo, "studies")


def open_storage(url: str | None, folder: Path) -> optuna.storages.BaseStorage:
    """A database URL, a journal file ending in `.log`, or by default SQLite in `folder`."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if url is None:
        folder.mkdir(parents=True, exist_ok=True)
        url = URL.create("sqlite", database=str(folder / "studies.db")).render_as_string()
    try:
        if url.endswith(".log") and "://" not in url:
            return optuna.storages.JournalStorage(JournalFileBackend(url))
        if "://" not in url:
            raise ValueError("it should be a URL such as sqlite:///studies.db, or end in .log")
        waits = {"timeout": 60} if url.startswith("sqlite") else {}
        if (
            url.startswith(("postgresql", "mysql"))
            and "connect_timeout" not in url
            and "pg8000" not in url
        ):
            waits = {"connect_timeout": 5}
        return optuna.storages.RDBStorage(url, engine_kwargs={"connect_args": waits})
    except Exception as error:  # each database driver has errors of its own
        cause = (
            str(getattr(error, "orig", None) or error.__cause__ or error).strip().splitlines()[0]
        )
        message = f"cannot open the storage {url}: {cause}"
        raise ZooError(re.sub(r"(://[^:/@]*):\S*@", r"\1:***@", message)) from None


def open_study(
    storage: optuna.storages.BaseStorage, name: str | None, config: RunConfig, ranges: Any
) -> optuna.Study:
    """Make or continue the study of these settings and ranges. By default they decide its name."""
    entry = {key: value for key, value in config.entry.items() if key != SEARCH}
    subject = {"algo": config.algo, "env": config.recipe.env_id, "entry": entry, "search": ranges}
    text = json.dumps(plain(subject), sort_keys=True)
    name = (
        name or f"{env_name(config.recipe.env_id)}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"
    )
    study = optuna.create_study(
        storage=storage, study_name=name, direction="maximize", load_if_exists=True
    )
    stored = study.user_attrs
    if "seed" not in stored and study.trials:
        raise ZooError(f"Forest Zoo did not make the study {name!r}; choose another --study-name")
    for key, value in json.loads(text).items():
        if key not in stored:
            study.set_user_attr(key, value)
        elif stored[key] != value:
            raise ZooError(
                f"the study {name!r} has another {key} ({stored[key]}), so its trials would not "
                "be comparable; choose another --study-name"
            )
    study.set_user_attr("seed", stored.get("seed", config.seed))
    study.set_user_attr("opened", time.time())
    return study


def owner() -> dict[str, Any]:
    process = psutil.Process()
    return {
        "host": socket.gethostname(),
        "pid": process.pid,
        "born": process.create_time(),
        "seen": time.time(),
    }


def retry_abandoned_trials(study: optuna.Study) -> None:
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        if _is_abandoned(trial):
            retry(study, trial)


def retry(study: optuna.Study, trial: FrozenTrial, counts_against_it: bool = True) -> None:
    """Fail a trial whose driver was stopped, and queue it again with the same seed."""
    retries = trial.user_attrs.get("retries", 0) + counts_against_it
    try:
        study.tell(trial.number, state=TrialState.FAIL)
    except ValueError, RuntimeError, optuna.exceptions.UpdateFinishedTrialError:
        return  # another driver was first
    if retries <= _MAX_RETRIES and "settings" in trial.user_attrs:
        kept = {key: value for key, value in trial.user_attrs.items() if key in ("seed", "current")}
        study.enqueue_trial(trial.params, kept | {"retries": retries})


def _is_abandoned(trial: FrozenTrial) -> bool:
    began = trial.datetime_start.timestamp() if trial.datetime_start else 0
    held_by = trial.user_attrs.get("owner", {"host": None, "seen": began})
    if held_by["host"] != socket.gethostname():
        return bool(time.time() - held_by["seen"] > _SECONDS_UNTIL_STALE)
    try:
        process = psutil.Process(held_by["pid"])
        return (
            process.status() == psutil.STATUS_ZOMBIE
            or abs(process.create_time() - held_by["born"]) > 2
        )
    except psutil.NoSuchProcess:
        return True


def stored_trial(
    algo: str,
    env_id: str,
    number: int,
    log_folder: str | Path = "logs",
    storage: str | None = None,
    study_name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], int]:
    """The study's entry, the trial's changes, and its seed. The default study is the newest."""
    folder = studies_folder(log_folder, algo)
    if storage is None and not (folder / "studies.db").is_file():
        raise ZooError(f"there is no study in {folder}; name one with --storage")
    opened = open_storage(storage, folder)
    names = optuna.get_all_study_names(opened)
    if study_name and study_name not in names:
        raise unknown_name("study", study_name, names)
    studies = [
        optuna.load_study(study_name=name, storage=opened)
        for name in ([study_name] if study_name else names)
    ]
    studies = [
        each
        for each in studies
        if [each.user_attrs.get(key) for key in ("algo", "env")] == [algo, env_id]
    ]
    if not studies:
        raise ZooError(f"that storage has no such study of {algo} on {env_id}")
    study = max(studies, key=lambda each: each.user_attrs.get("opened", 0))
    recorded = {trial.number: trial.user_attrs for trial in study.trials}.get(number, {})
    if "settings" not in recorded:
        raise ZooError(f"the study {study.study_name!r} has not run a trial {number}")
    return study.user_attrs["entry"], recorded["settings"], recorded["seed"]
