"""Turning a repo into a run folder. Nothing in the repo is run or imported."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from zoo.algos.registry import get_algorithm, name_of
from zoo.config.files import read_yaml, write_yaml
from zoo.envs.ids import find_spec, stands_in_for, successor
from zoo.envs.recipe import import_packages, typed_id
from zoo.errors import ZooError
from zoo.experiment.agents import load_agent
from zoo.experiment.runs import Run, env_name, list_runs, new_run
from zoo.hub.client import checked_repo_id, model_name, talking_to_the_hub
from zoo.storage.model_file import opened, reading
from zoo.storage.stock_files import is_stock_file

_METRICS_FILE = re.compile(r"(\d+\.)?monitor\.csv|evaluations\.npz")
_SETTINGS = (
    "config.yml",
    "args.yml",
    "env_kwargs.yml",
    "vec_normalize.pkl",
    "train_eval_metrics.zip",
)


def load_from_hub(
    algo: str,
    env_id: str,
    log_folder: str | Path = "logs",
    organization: str = "sb3",
    repo_name: str | None = None,
    *,
    revision: str | None = None,
    exp_id: int = 0,
    force: bool = False,
    packages: Sequence[str] = (),
) -> Run:
    """Download an agent, ours or RL Zoo's. The run appears only once its agent has loaded.

    :param exp_id: The run's number; 0 takes the next.
    :param force: Replace the run that has that number.
    """
    env_id, typed = typed_id(env_id)
    import_packages(packages := (*packages, *typed))
    get_algorithm(algo)
    find_spec(successor(env_id) or env_id)
    repo_id, root = (
        checked_repo_id(organization, repo_name or model_name(algo, env_id)),
        Path(log_folder),
    )
    for each in list_runs(root) if not force else ():
        if (each.algo, each.env_name, each.number) == (algo, env_name(env_id), exp_id):
            raise ZooError(f"{each.folder} exists; use --force to replace it, or --exp-id 0")
    with tempfile.TemporaryDirectory() as temporary:
        with talking_to_the_hub(repo_id, is_writing=False):
            wanted = [f"{algo}-*.zip", *_SETTINGS]
            repo = Path(
                snapshot_download(
                    repo_id, revision=revision, cache_dir=temporary, allow_patterns=wanted
                )
            )
        staged = Run(Path(temporary, "run"), env_name(env_id))
        _lay_out(repo, staged, repo_id, algo, env_id)
        _check_and_convert(staged, algo, env_id, packages)
        with new_run(root, algo, env_id, number=exp_id) as run:
            shutil.copytree(staged.folder, run.folder, dirs_exist_ok=True)
    return run


def _lay_out(repo: Path, run: Run, repo_id: str, algo: str, env_id: str) -> None:
    models = list(repo.glob(f"{algo}-*.zip"))
    models = [each for each in models if each.stem == model_name(algo, env_id)] or models
    if len(models) != 1 or not (repo / "config.yml").is_file():
        raise ZooError(f"{repo_id} does not hold {model_name(algo, env_id)}.zip and config.yml")
    saved: dict[str, Any] = {
        name: read_yaml(repo / name) if (repo / name).is_file() else {} for name in _SETTINGS[:3]
    }
    with reading(repo_id):
        given = dict(saved["args.yml"])
        arguments = {name: given.get(name) for name in ("seed", "n_timesteps")}
        arguments["env_kwargs"] = saved["env_kwargs.yml"] or given.get("env_kwargs")
        write_yaml(run.settings / "config.yml", dict(saved["config.yml"]))
    write_yaml(run.settings / "args.yml", arguments | {"algo": algo, "env": env_id})
    shutil.copyfile(models[0], run.final_model)
    if (repo / "vec_normalize.pkl").is_file():
        shutil.copyfile(repo / "vec_normalize.pkl", run.settings / "vecnormalize.pkl")
    if (metrics := repo / "train_eval_metrics.zip").is_file():
        with reading(metrics.name), opened(metrics) as archive:
            _extract_metrics(archive, run.folder)


def _extract_metrics(archive: zipfile.ZipFile, folder: Path) -> None:
    for name in filter(_METRICS_FILE.fullmatch, archive.namelist()):
        archive.extract(name, folder)


def _check_and_convert(run: Run, algo: str, env_id: str, packages: Sequence[str]) -> None:
    """A stock file is saved again in our format, so that no one's pickles stay on the disk."""
    is_stock = is_stock_file(run.final_model)
    with load_agent(run.final_model, packages=packages, device="cpu") as agent:
        holds = (name_of(type(agent.model)), agent.env_id)
        if holds[0] != algo or not (holds[1] == env_id or stands_in_for(holds[1], env_id)):
            raise ZooError(f"the repo holds {holds[0]} on {holds[1]}, not {algo} on {env_id}")
        agent.model.save(run.final_model)
        if not is_stock:
            run.write_status(state="finished", timesteps=agent.model.num_timesteps)
    (run.settings / "vecnormalize.pkl").unlink(missing_ok=True)
