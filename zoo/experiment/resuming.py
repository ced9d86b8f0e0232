"""Carrying a stopped run on in its own folder."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from zoo.config.files import read_yaml, write_entry
from zoo.config.resolving import RunConfig
from zoo.envs.building import make_env
from zoo.envs.recipe import EnvRecipe, import_packages
from zoo.errors import ZooError
from zoo.experiment.checkpoints import restore_play
from zoo.experiment.runs import Run, env_name
from zoo.experiment.session import (
    KEPT_OPTIONS,
    Session,
    TrainingOptions,
    TrainingResult,
)
from zoo.learning.saving import model_from_manifest
from zoo.storage.model_file import read_model_file, reading
from zoo.storage.values import decode


def resume(
    folder: str | Path,
    n_timesteps: int | None = None,
    options: TrainingOptions | None = None,
    callbacks: Sequence[BaseCallback] = (),
    packages: Iterable[str] = (),
) -> TrainingResult:
    """Train on from the run's checkpoint, with its own settings, to its budget or a larger one.

    :param options: For this machine: the device, the processes and what is printed.
    :param callbacks: Those that were objects, and not names in the config, must be given again.
    :param packages: Modules to import first. The checkpoint may name classes from these only.
    """
    import_packages(packages := tuple(packages))
    path = Run(Path(folder), "").last_checkpoint
    if not path.is_file():
        raise ZooError(f"{folder} is not a run that can be resumed: it has no {path.name}")
    with ExitStack() as stack:
        stack.enter_context(Run(Path(folder), "").locked())
        manifest = read_model_file(path)
        with reading(path):
            saved = manifest["resume"]
            config = _config(manifest, packages)
            kept = {name: decode(saved["options"][name], packages) for name in KEPT_OPTIONS}
            steps_done = int(manifest["counters"]["num_timesteps"])
        budget = n_timesteps or config.n_timesteps
        if budget < config.n_timesteps:
            raise ZooError(f"-n can only raise the run's budget of {config.n_timesteps:,} steps")
        run = Run(Path(folder), env_name(config.recipe.env_id))
        if steps_done >= budget and run.status().get("state") == "finished":
            raise ZooError(f"{folder} has finished its {budget:,} steps; give a larger -n to go on")
        config = config.model_copy(update={"n_timesteps": budget})
        options = replace(options or TrainingOptions(), **kept)

        env = make_env(config.recipe, config.n_envs, n_processes=options.n_processes)
        stack.callback(env.close)
        model = model_from_manifest(path, manifest, env, packages, {"device": options.device})
        session = Session(model, config, options, callbacks, stack)
        session.open_logger()
        with reading(path):
            caveat = restore_play(model, decode(saved["play"]), config.seed, manifest["format"])
            history = dict(saved["history"])
        session.go_back_to(run, history)
        del manifest, saved  # they hold a second copy of the replay buffer
        if n_timesteps:
            session.save_checkpoint(run)  # the new budget must outlast a kill
            # The checkpoint has the settings, so a record of them that was lost stops nothing.
            with suppress(ValueError, AttributeError, TypeError):
                [(env_id, entry)] = read_yaml(run.settings / "config.yml").items()
                write_entry(run.settings / "config.yml", env_id, entry | {"n_timesteps": budget})
        run.fresh_scores.unlink(missing_ok=True)
        if caveat:
            print(caveat)
        return session.learn(run)


def _config(manifest: dict[str, Any], packages: tuple[str, ...]) -> RunConfig:
    """All but the algorithm's options, which the model brings."""
    saved = manifest["resume"]
    callback = decode(saved["callback"], (*packages, "stable_baselines3"))
    if not all(isinstance(each, type) and issubclass(each, BaseCallback) for each, _ in callback):
        raise ZooError("it names a callback that is not one")
    return RunConfig(
        algo=manifest["algorithm"],
        recipe=EnvRecipe(**decode(manifest["run"]["recipe"], packages)),
        policy=None,
        n_timesteps=saved["n_timesteps"],
        n_envs=manifest["n_envs"],
        options={},
        callback=callback,
        deterministic=manifest["run"]["deterministic"],
        seed=manifest["options"]["seed"],
        packages=packages,
        entry={},
    )
