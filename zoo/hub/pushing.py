"""Building a repo's files, checking them, and only then uploading."""

import json
import shlex
import tempfile
import zipfile
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import HfApi, get_token

from zoo.algos.options import option_defaults
from zoo.algos.registry import name_of
from zoo.config.entries import SEARCH
from zoo.config.files import plain, with_tuples_as_text, write_yaml
from zoo.config.free_text import without_text
from zoo.config.literals import as_written
from zoo.config.resolving import SET_BY_FLAGS, recipe_entry
from zoo.errors import ZooError
from zoo.experiment.agents import Agent, load_agent, run_info
from zoo.experiment.evaluation import MOST_ENVS_IN_PLAY
from zoo.experiment.runs import Run, run_of
from zoo.hub.card import model_card
from zoo.hub.client import NO_TOKEN, checked_repo_id, model_name, status_of, talking_to_the_hub
from zoo.learning.loop import ZooAlgorithm
from zoo.reports.curves import CurveOptions, draw_curves
from zoo.reports.records import RunRecord
from zoo.reports.video import record_video
from zoo.storage.atomic import write_text

_OPTIONAL_FILES = ("replay.mp4", "curve.png", "vec_normalize.pkl")
type Consent = Collection[str] | Callable[[dict[str, Any]], bool]


def push_to_hub(
    model_file: str | Path,
    organization: str,
    repo_name: str | None = None,
    *,
    private: bool = False,
    commit_message: str = "Upload with Forest Zoo",
    dry_run: str | Path | None = None,
    n_episodes: int = 20,
    video_length: int = 1000,
    seed: int = 0,
    n_envs: int | None = None,
    allow_text: Consent = (),
    **loading: Any,
) -> str:
    """Upload a run's model with its settings, a fresh evaluation and a card. Returns the repo's id.

    :param dry_run: Build the files in a subfolder of this one, and upload nothing.
    :param video_length: In steps; 0 for no video.
    :param allow_text: The arguments of the env or its wrappers whose text may be published, or a
        function that is shown them and says whether it may.
    :param loading: Arguments of `load_agent`.
    """
    if not dry_run and not get_token():
        raise ZooError(NO_TOKEN)
    n_envs = n_envs or min(n_episodes, MOST_ENVS_IN_PLAY)
    with tempfile.TemporaryDirectory() as temporary:
        with load_agent(model_file, n_envs, **loading) as agent:
            name = model_name(name_of(type(agent.model)), agent.env_id)
            repo_id = checked_repo_id(organization, repo_name or name)
            folder = Path(dry_run, repo_name or name) if dry_run else Path(temporary)
            # A file from `model.save` may lie among files that have nothing to do with it.
            run = run_of(Path(model_file), agent.env_id)
            record = RunRecord(run if run.settings.is_dir() else Run(Path(temporary, "none"), ""))
            entry, packages = _public_entry(agent, record, allow_text), loading.get("packages", ())
            _build(folder, repo_id, agent, record, entry, n_episodes, seed, packages)
        if video_length:
            with load_agent(model_file, render_mode="rgb_array", **loading) as agent:
                if agent.env.render_mode:
                    record_video(agent, folder / "replay.mp4", video_length, seed)
        load_agent(
            folder / f"{name}.zip", packages=loading.get("packages", ()), device="cpu"
        ).env.close()
        if not dry_run:
            _upload(folder, repo_id, private, commit_message)
    return repo_id


def _build(
    folder: Path,
    repo_id: str,
    agent: Agent,
    record: RunRecord,
    entry: dict[str, Any],
    n_episodes: int,
    seed: int,
    packages: Sequence[str],
) -> None:
    model, recipe, algo = agent.model, agent.recipe, name_of(type(agent.model))
    assert recipe
    episodes = list(agent.play(n_episodes, seed))
    scores = [each.score for each in episodes]
    results = {
        "mean_reward": float(np.mean(scores)),
        "std_reward": float(np.std(scores)),
        "is_deterministic": agent.deterministic,
        "n_eval_episodes": n_episodes,
        "eval_datetime": datetime.now(UTC).isoformat(timespec="seconds"),
        "episode_seeds": [each.seed for each in episodes],
        "episode_rewards": scores,
        "n_timesteps": model.num_timesteps,
    }
    write_text(folder / "results.json", json.dumps(results, indent=1))
    for stale in _OPTIONAL_FILES:
        (folder / stale).unlink(missing_ok=True)

    model.run_info = run_info(recipe, agent.deterministic, agent.feature_names)
    model.save(folder / model_name(algo, recipe.env_id))
    if (normalizer := model.get_vec_normalize_env()) and not isinstance(model, ZooAlgorithm):
        normalizer.save(str(folder / "vec_normalize.pkl"))  # for RL Zoo; ours is in the model
    arguments = {
        "algo": algo,
        "env": recipe.env_id,
        "seed": record.seed,
        "env_kwargs": recipe.env_kwargs,
    }
    write_yaml(folder / "config.yml", with_tuples_as_text(entry))
    write_yaml(folder / "args.yml", arguments)
    write_yaml(folder / "env_kwargs.yml", recipe.env_kwargs)
    with zipfile.ZipFile(folder / "train_eval_metrics.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (
            *record.run.folder.glob("*monitor.csv"),
            *record.run.folder.glob("evaluations.npz"),
        ):
            archive.write(path, path.name)
    has_curve = draw_curves(
        {recipe.env_id: {algo: [record]}}, "steps", CurveOptions(), folder / "curve.png"
    )
    settings = (folder / "config.yml").read_text("utf-8")
    card = model_card(
        repo_id, algo, recipe.env_id, results, settings, ["curve.png"] * has_curve, packages
    )
    write_text(folder / "README.md", str(card))


def _public_entry(agent: Agent, record: RunRecord, consent: Consent) -> dict[str, Any]:
    """The run's settings, provided that the user allows all the free text in them and the model."""
    recipe, options = agent.recipe, agent.model.options
    assert recipe
    # The others name folders and services, and have no part in what was learned.
    entry = {
        key: value
        for key, value in (record.settings or _entry_of(agent)).items()
        if key not in ("callback", "trained_agent", SEARCH)
    }
    entry |= {"env_kwargs": as_written(recipe.env_kwargs)} if recipe.env_kwargs else {}
    in_the_model = recipe_entry(recipe)
    in_the_model |= {key: as_written(x) for key, x in options.items() if key.endswith("_kwargs")}
    allowed = () if callable(consent) else consent
    text = without_text(entry, allowed)[1] | without_text(in_the_model, allowed)[1]
    if text and not (callable(consent) and consent(text)):
        shown = ", ".join(f"{name}={value!r}" for name, value in text.items())
        raise ZooError(
            f"nothing was uploaded, as these settings hold text that may be private: {shown}. "
            f"To publish it, add --allow-text {shlex.join(map(str, text))}; "
            "to replace an argument of the env, add --env-kwargs NAME:VALUE"
        )
    return entry


def _entry_of(agent: Agent) -> dict[str, Any]:
    """For a model that no run trained: the options that a file can hold, where they are its own."""
    model, recipe = agent.model, agent.recipe
    assert recipe
    defaults = option_defaults(type(model))
    entry = (
        {"n_timesteps": max(1, model.num_timesteps)}
        | recipe_entry(recipe)
        | {
            name: f"lin_{value.start}" if getattr(value, "end", None) == 0 else value
            for name, value in model.options.items()
            if name not in SET_BY_FLAGS
        }
    )
    entry |= {"normalize": recipe.normalize.model_dump()} if recipe.normalize else {}
    return {
        name: plain(value)
        for name, value in entry.items()
        if value != defaults.get(name) and (isinstance(value, type) or not callable(value))
    }


def _upload(folder: Path, repo_id: str, private: bool, commit_message: str) -> None:
    api, stale = HfApi(), None
    with talking_to_the_hub(repo_id, is_writing=True):
        try:
            api.create_repo(repo_id, private=private)
        except Exception as error:
            # A token may be allowed to write to a repo that it could not have created.
            if status_of(error) != 409 and not (
                status_of(error) == 403 and api.repo_exists(repo_id)
            ):
                raise
            existing = api.model_info(repo_id, revision="main")
            if private and not existing.private:
                raise ZooError(
                    f"{repo_id} exists and is public, so --private uploads nothing"
                ) from None
            present = {each.rfilename for each in existing.siblings or ()}
            stale = [
                name for name in _OPTIONAL_FILES if name in present and not (folder / name).exists()
            ]
        api.upload_folder(
            repo_id=repo_id,
            folder_path=folder,
            commit_message=commit_message,
            delete_patterns=stale or None,
        )
