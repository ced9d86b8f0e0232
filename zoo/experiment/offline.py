"""Runs that learn from logs alone, and play nothing."""

import re
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.algos.forests.forest_ppo import ForestPPO
from zoo.algos.registry import get_algorithm
from zoo.config.files import write_yaml
from zoo.config.resolving import RunConfig
from zoo.distilling.sketching import sketch_of
from zoo.envs.building import make_env
from zoo.errors import ZooError
from zoo.experiment.agents import Agent
from zoo.experiment.naming import logged_names, names_from_logs, names_of
from zoo.experiment.runs import Run, new_run
from zoo.experiment.session import TrainingOptions
from zoo.experiment.starting import Fit, check_can_start, fit_to_logs, observations_of
from zoo.experiment.training import build_model, write_settings
from zoo.learning.saving import load_model
from zoo.logs.files import read_logs
from zoo.logs.steps import Logs
from zoo.policies.rule_writing import RuleWriter
from zoo.storage.atomic import write_text
from zoo.storage.model_file import read_model_file, reading, write_model_file
from zoo.storage.stock_files import is_stock_file
from zoo.storage.values import decode, encode
from zoo.trees.rules import count_leaves

STATES = "states.zip"
_KEPT_STATES = 10_000
_SIZES, _ENOUGH = (2, 4, 8, 16, 32), 0.95


@dataclass(frozen=True)
class Learned:
    run: Run
    model: Any
    report: str
    fit: Fit | None = None

    def __repr__(self) -> str:
        return f"<Learned in {self.run.folder}: {repr(self.model).strip('<>')}>"


def learn_from_logs(
    dataset: str | Path | Logs,
    config: RunConfig | None = None,
    *,
    hyperparams: Mapping[str, Any] | None = None,
    seed: int = 0,
    log_folder: str | Path = "logs",
    verbose: int = 1,
) -> Learned:
    """Fit a forest to a table or a Minari dataset, preferring the decisions that turned out better.

    :param config: Gives the env's spaces and names, the options and the seed. It is not played.
    :param hyperparams: ForestPPO's options, where there is no `config`.
    """
    started = time.time()
    with ExitStack() as stack:
        if config:
            env = stack.enter_context(closing(make_env(config.recipe)))
            model = build_model(config, env, TrainingOptions())
            check_can_start(model, "logs")
            known = logged_names(Agent(model, env, config.recipe, True, config.feature_names))
            spaces = (model.observation_space, model.action_space)
            logs = dataset if isinstance(dataset, Logs) else read_logs(dataset, spaces, known)
        else:
            model = ForestPPO(
                "MlpPolicy", None, _init_setup_model=False, seed=seed, **hyperparams or {}
            )
            logs = dataset if isinstance(dataset, Logs) else read_logs(dataset)
            _set_up(model, logs.observation_space, logs.action_space)
            model.policy.names = model.policy_kwargs["names"] = names_from_logs(
                model.policy, logs.names
            )
        Path(log_folder).mkdir(parents=True, exist_ok=True)
        fit = fit_to_logs(model, logs)
    model.env = None
    stem = "logs" if isinstance(dataset, Logs) else re.sub(r"[^\w-]+", "-", Path(dataset).stem)
    with new_run(Path(log_folder), "forest_ppo", config.recipe.env_id if config else stem) as run:
        if config:
            write_settings(run, config, {"offline": True})
        else:
            write_yaml(
                run.settings / "args.yml", {"seed": seed, "hyperparams": dict(hyperparams or {})}
            )
            rows = np.sort(model.rng.permutation(len(logs))[:_KEPT_STATES])
            masks = None if logs.masks is None else logs.masks[rows]
            write_model_file(
                run.folder / STATES, {"states": encode([observations_of(logs, rows), masks])}
            )
        _finish(run, model, str(fit), started)
    return _told(Learned(run, model, str(fit), fit), verbose)


def logged_states(model_file: str | Path) -> tuple[Any, Any] | None:
    """Some observations and their masks, if the model learned from logs and has no env."""
    path = Path(model_file).with_name(STATES)
    if not path.is_file() or is_stock_file(model_file):
        return None
    with reading(path):
        observations, masks = decode(read_model_file(path)["states"])
    return observations, masks


def distill_from_logs(
    model_file: str | Path,
    max_leaves: int | None = None,
    max_terms: int | None = None,
    log_folder: str | Path = "logs",
    verbose: int = 1,
) -> Learned:
    """A small tree of a forest that has no env. Only agreement on logged states can choose it."""
    started, forest = time.time(), load_model(model_file).policy
    if (states := logged_states(model_file)) is None or forest.source_form != "forest":
        raise ZooError(f"{model_file} is no forest that learned from logs alone")
    model = get_algorithm("tree")(
        "MlpPolicy", None, _init_setup_model=False, max_leaves=max_leaves, max_terms=max_terms
    )
    model.was_masked = (masks := states[1]) is not None
    model.policy_kwargs = {"ranks_actions": model.was_masked, "names": forest.names}
    _set_up(model, forest.observation_space, forest.action_space)
    policy, outputs = model.policy, forest.outputs(states[0])
    policy.features.load_state_dict(forest.features.state_dict())
    x, wanted = policy.features(states[0], np.float64), forest.head.sample(outputs, None, masks)
    fitted, found = np.arange(len(x)) < 0.8 * len(x), []
    for size in [max_leaves] if max_leaves else _SIZES:
        legal = None if masks is None else masks[fitted]
        policy.tree = sketch_of(forest, policy, x[fitted], outputs[fitted], legal, size, max_terms)
        own = policy.head.sample(policy.outputs_of(x), None, masks)
        found.append((float(policy.head.agreement(own, wanted)[~fitted].mean()), policy.tree))
    best = max(share for share, _ in found)
    share, policy.tree = next(each for each in found if each[0] >= min(_ENOUGH, best - 0.01))
    lines = [
        *RuleWriter(policy, *names_of(policy, None) or ()).lines(),
        f"\nWith {count_leaves(policy.tree)} leaves it agrees with the forest on {share:.0%} of "
        f"{(~fitted).sum():,} logged states that it was not fitted to. That is no score.",
    ]
    with new_run(Path(log_folder), "tree", Path(model_file).stem) as run:
        write_model_file(run.folder / STATES, {"states": encode(list(states))})
        _finish(run, model, "\n".join(lines), started)
    return _told(Learned(run, model, "\n".join(lines)), verbose)


def _set_up(model: Any, observation_space: Any, action_space: Any) -> None:
    model.observation_space, model.action_space, model.n_envs = observation_space, action_space, 1
    model._setup_model()


def _finish(run: Run, model: Any, report: str, started: float) -> None:
    model.save(run.final_model)
    write_text(run.folder / "report.txt", report + "\n")
    run.write_status(state="finished", timesteps=0, seconds=time.time() - started)


def _told(learned: Learned, verbose: int) -> Learned:
    if verbose:
        print(learned.report, f"Saving to {learned.run.final_model}", sep="\n", flush=True)
    return learned
