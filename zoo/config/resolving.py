"""From a hyperparameter file and overrides to one frozen, validated record."""

import secrets
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium
from pydantic import Field, ValidationError
from sb3_contrib import ARS
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnvWrapper

from zoo.algos.options import (
    Count,
    NonNegative,
    Seed,
    check_options,
    explain,
    option_defaults,
    unknown_option,
)
from zoo.algos.registry import get_algorithm
from zoo.config.entries import SEARCH, as_mapping, find_entry, shipped_file
from zoo.config.literals import as_written, parse_value, parsed
from zoo.envs.recipe import (
    EnvRecipe,
    MonitorOptions,
    Normalization,
    Record,
    Wrappers,
    import_packages,
    typed_id,
)
from zoo.errors import ZooError, unknown_name
from zoo.storage.names import dotted_name, import_name, resolve

_RUN_KEYS = ("n_timesteps", "n_envs", "policy", "callback", "deterministic", "feature_names")
_NOISE_KEYS = ("noise_type", "noise_std")
_RECIPE_KEYS = tuple(name for name in EnvRecipe.model_fields if name != "env_id")
SET_BY_FLAGS = ("seed", "device", "verbose", "tensorboard_log")


class RunConfig(Record):
    """Everything that decides what a run learns. `entry` is the same, as a file would give it."""

    algo: str
    recipe: EnvRecipe
    policy: Any
    n_timesteps: Count
    n_envs: Annotated[int, Field(ge=1, le=65_536)] = 1
    options: dict[str, Any]
    noise_type: Literal["normal", "ornstein-uhlenbeck"] | None = None
    noise_std: NonNegative | None = None
    callback: tuple[tuple[Any, dict[str, Any]], ...] = ()
    deterministic: bool  # whether evaluation and play take the likeliest action
    feature_names: list[str] | dict[int, str] | None = None  # of the observation, for `explain`
    seed: Seed
    packages: tuple[str, ...] = ()
    entry: dict[str, Any]
    sources: dict[str, str] = Field(default_factory=dict)  # where each key of `entry` came from
    origin: str | None = None  # the file and the entry that it began as

    def __repr__(self) -> str:
        return f"<RunConfig: {self.algo} on {self.recipe.env_id}, {self.n_timesteps:,} steps>"


def load_config(
    algo: str,
    env_id: str,
    *,
    conf_file: str | Path | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    n_timesteps: int | None = None,
    seed: int | None = None,
    packages: Iterable[str] = (),
    trial: tuple[Mapping[str, Any], Mapping[str, Any]] | None = None,
) -> RunConfig:
    """The file's entry for the env, then `hyperparams`, then `env_kwargs` and `n_timesteps`.

    :param conf_file: YAML, a `.py` file or a module; by default the algorithm's shipped file.
    :param seed: None draws one.
    :param packages: Modules to import first, so that their envs register.
    :param trial: A study's entry, which stands in for the shipped file, and a trial's changes.
    """
    import_packages(packages := tuple(packages))
    env_id, typed = typed_id(env_id)
    packages, keys = tuple(dict.fromkeys(packages + typed)), _keys_of(get_algorithm(algo))
    overrides = dict(hyperparams or {})
    kwargs = as_mapping("env_kwargs", parsed(overrides.get("env_kwargs"))) | dict(env_kwargs or {})
    if trial and not conf_file:
        base, origin = dict(trial[0]), "the study"
    else:
        bare = EnvRecipe(env_id=env_id, env_kwargs=kwargs)
        base, origin = find_entry(algo, bare, conf_file or shipped_file(algo), keys)
    layers = {origin: base, "--trial-id": dict(trial[1] if trial else {}), "-params": overrides}
    if env_kwargs:
        below = parsed((base | layers["--trial-id"] | overrides).get("env_kwargs"))
        layers["--env-kwargs"] = {
            "env_kwargs": as_written(as_mapping("env_kwargs", below) | kwargs)
        }
    if n_timesteps is not None:
        layers["-n"] = {"n_timesteps": n_timesteps}
    entry = {key: value for layer in layers.values() for key, value in layer.items()}
    sources = {key: source for source, layer in layers.items() for key in layer}
    sources["seed"] = "drawn" if seed is None else "--seed"
    config = config_from_entry(algo, env_id, entry, seed, packages)
    return config.model_copy(update={"sources": sources, "origin": origin})


def config_from_entry(
    algo: str, env_id: str, entry: Mapping[str, Any], seed: int | None, packages: Collection[str]
) -> RunConfig:
    """Check one entry of a hyperparameter file, with every override already in it."""
    algorithm = get_algorithm(algo)
    values = {key: _read(key, value) for key, value in entry.items() if key != SEARCH}
    known = _keys_of(algorithm)
    for key in values:
        if key in SET_BY_FLAGS:
            raise ZooError(f"'{key}' is not a hyperparameter; use --{key.replace('_', '-')}")
        if key not in known:
            raise unknown_option(algorithm, f"{algo} option", key, known - set(SET_BY_FLAGS))
    for key in ("n_timesteps", "policy"):
        if values.get(key) is None:
            raise ZooError(f"the hyperparameters for {env_id} lack '{key}'")
    run = {key: values.pop(key) for key in (*_RUN_KEYS, *_NOISE_KEYS) if key in values}
    if run.get("noise_type") and run.get("noise_std") is None:
        raise ZooError("noise_type needs a noise_std")
    if issubclass(algorithm, ARS):  # it would play each candidate in every env, and count them all
        run["n_envs"] = 1
    env = {key: values.pop(key) for key in _RECIPE_KEYS if key in values}
    if algorithm.taught_by:  # the other options are its teacher's
        own = {key: values.pop(key) for key in _own_options(algorithm) & values.keys()}
        check_options(get_algorithm(algorithm.taught_by), _with_classes(values, packages))
        values = own
    options = check_options(algorithm, _with_classes(values, packages))
    run["policy"] = _policy(run["policy"], algorithm, packages)
    run["callback"] = named_list(
        "callback", run.get("callback"), partial(_class_of, "callback", BaseCallback, packages)
    )
    try:
        recipe = _recipe(env_id, env, algorithm, options, packages)
        run.setdefault("deterministic", recipe.plays_greedily)
        return RunConfig(
            algo=algo,
            recipe=recipe,
            options=options,
            seed=secrets.randbelow(2**31) if seed is None else seed,
            packages=tuple(packages),
            entry=dict(entry),
            **run,
        )
    except ValidationError as error:
        first = error.errors()[0]
        if not (name := ".".join(map(str, first["loc"]))):
            raise ZooError(f"bad env settings: {explain(error)}") from None
        if first["type"] == "extra_forbidden":
            section = Normalization if first["loc"][0] == "normalize" else MonitorOptions
            raise unknown_name(
                f"{first['loc'][0]} key", first["loc"][-1], section.model_fields
            ) from None
        raise ZooError(f"bad value {first['input']!r} for {name}: {explain(error)}") from None


def recipe_entry(recipe: EnvRecipe) -> dict[str, Any]:
    """A recipe's settings as a file would give them."""
    entry = {
        key: [{dotted_name(wrapper): kwargs} for wrapper, kwargs in value]
        if "wrapper" in key
        else value
        for key, value in recipe.model_dump(exclude={"env_id"}, exclude_defaults=True).items()
    }
    return dict(as_written(entry))


def teachers_config(config: RunConfig) -> RunConfig:
    """For an algorithm that is distilled: the run that it is distilled from."""
    algorithm = get_algorithm(config.algo)
    entry = {key: x for key, x in config.entry.items() if key not in _own_options(algorithm)}
    teachers = config_from_entry(
        algorithm.taught_by, config.recipe.env_id, entry, config.seed, config.packages
    )
    return teachers.model_copy(update={"sources": config.sources, "origin": config.origin})


def _own_options(algorithm: Any) -> set[str]:
    return set(option_defaults(algorithm)) - set(
        option_defaults(get_algorithm(algorithm.taught_by))
    )


def _read(key: str, value: Any) -> Any:
    try:
        if key == "feature_names":  # text, whatever it spells
            return parse_value(value) if isinstance(value, str) else value
        return parsed(value)
    except ZooError as error:
        raise ZooError(f"in {key}: {error}") from None


def _keys_of(algorithm: Any) -> set[str]:
    teachers = _keys_of(get_algorithm(algorithm.taught_by)) if algorithm.taught_by else ()
    noise = _NOISE_KEYS if "action_noise" in option_defaults(algorithm) else ()
    return {*_RUN_KEYS, *_RECIPE_KEYS, *noise, *option_defaults(algorithm), *teachers}


def _recipe(
    env_id: str,
    values: dict[str, Any],
    algorithm: Any,
    options: dict[str, Any],
    packages: Collection[str],
) -> EnvRecipe:
    for key, base in (("env_wrapper", gymnasium.Wrapper), ("vec_env_wrapper", VecEnvWrapper)):
        values[key] = named_list(key, values.get(key), partial(_class_of, key, base, packages))
    normalize = values.pop("normalize", False)
    if normalize not in (False, None):
        gamma = (option_defaults(algorithm) | options).get("gamma")
        values["normalize"] = {"gamma": 0.99 if gamma is None else gamma} | (
            {} if normalize is True else as_mapping("normalize", normalize)
        )
        if not getattr(algorithm, "normalizes_observations", True):
            values["normalize"]["norm_obs"] = False
    return EnvRecipe(
        env_id=env_id, **{key: value for key, value in values.items() if value is not None}
    )


def _with_classes(values: Mapping[str, Any], packages: Collection[str]) -> dict[str, Any]:
    """Look up the names under keys such as `activation_fn` and `optimizer_class`."""
    resolved = dict(values)
    for key, value in values.items():
        if isinstance(value, Mapping):
            resolved[key] = _with_classes(value, packages)
        elif isinstance(value, str) and str(key).endswith(("_fn", "_class")):
            resolved[key] = resolve(value, packages)
        elif isinstance(value, str):
            resolved[key] = parse_value(value)
    return resolved


def _policy(name: Any, algorithm: Any, packages: Collection[str]) -> Any:
    if not isinstance(name, str) or name in algorithm.policy_aliases:
        return name
    if (recurrent := name.replace("Policy", "LstmPolicy")) in algorithm.policy_aliases:
        return recurrent
    if "." not in name:
        raise unknown_name("policy", name, algorithm.policy_aliases)
    return _class_of("policy", (BasePolicy, *algorithm.policy_aliases.values()), packages, name)


def named_list(key: str, value: Any, find: Callable[[str], Any]) -> Wrappers:
    """A name, or a list of names and one-key `{name: kwargs}` mappings."""
    named = []
    for item in value if isinstance(value, list | tuple) else [] if value is None else [value]:
        name, kwargs = item, None
        if isinstance(item, Mapping):
            if len(item) != 1:
                raise ZooError(
                    f"each item of {key} names one class; check the indentation of {item}"
                )
            [(name, kwargs)] = item.items()
        target = find(name) if isinstance(name, str) else name
        named.append((target, as_mapping(f"the arguments of {name}", kwargs)))
    return tuple(named)


def _class_of(key: str, base: type | tuple[type, ...], packages: Collection[str], name: str) -> Any:
    """Import a dotted name, provided that it is what the key is for and not just any callable."""
    if name.partition(".")[0] in sys.stdlib_module_names or "__main__" in name:
        raise ZooError(f"{name!r} in {key} is not a wrapper, a callback or a policy")
    found = import_name(name)
    if isinstance(found, type) and issubclass(found, base):
        return found
    if name.partition(".")[0] in {package.partition(".")[0] for package in packages}:
        return resolve(name, packages)
    expected = (base[0] if isinstance(base, tuple) else base).__name__
    raise ZooError(f"{name!r} in {key} is not a {expected} class")
