"""Choosing a hyperparameter file's entry, and refusing a file in which one would be overlooked."""

import difflib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import gymnasium

from zoo.algos.registry import get_algorithm
from zoo.config.files import read_hyperparams, shipped_folder
from zoo.envs.recipe import EnvRecipe
from zoo.errors import ZooError

SEARCH = "search"  # the key of the tuning ranges, in a file or in one entry
_GROUPS = ("default", "atari", "atari_ram", "mujoco", SEARCH)
_ALIKE = 0.85


def shipped_file(algo: str) -> Path:
    """An algorithm that is distilled has its teacher's."""
    return shipped_folder("hyperparams") / f"{get_algorithm(algo).taught_by or algo}.yml"


def find_entry(
    algo: str, env: EnvRecipe, source: str | Path, keys: Collection[str]
) -> tuple[dict[str, Any], str]:
    """The exact id, else the env's family, else `default`, and where it is. Nothing is merged.

    :param keys: What an entry may hold.
    """
    entries = read_hyperparams(source)
    if entries.keys() == {SEARCH} and source != shipped_file(algo):
        return find_entry(algo, env, shipped_file(algo), keys)
    names = [name for name in (env.env_id, env.family, "default") if name]
    if "n_timesteps" in entries and not entries.keys() & {*names}:
        return entries, str(source)  # RL Zoo saves a run's entry without the env id above it
    pixels = entries.get("atari")
    if (
        env.family == "atari_ram"
        and isinstance(pixels, dict)
        and pixels.get("policy") != "CnnPolicy"
    ):
        names.insert(2, "atari")
    others = [str(name) for name in entries if name not in (*_GROUPS, *gymnasium.registry)]
    for name in others:
        is_setting = not isinstance(entries.get(name), Mapping) and _nearest(name, keys)
        if is_setting or name in keys:
            raise ZooError(f"'{name}' in {source} is in no entry; indent it beneath one")
    for name in names:
        if name in entries:
            return as_mapping(f"'{name}' in {source}", entries[name]), f"{source}, entry {name}"
        if near_miss := _nearest(name, others):
            raise ZooError(
                f"{source} has an entry '{near_miss}', which is no registered env; "
                f"did you mean '{name}'?"
            )
    raise ZooError(f"{source} has no entry for {env.env_id} and no 'default' entry")


def as_mapping(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise ZooError(f"{name} should be a mapping, not {value!r}")
    return dict(value or {})


def _nearest(name: str, candidates: Collection[str]) -> str | None:
    """Whatever the case, the punctuation, the namespace and the version."""

    def stem(text: str) -> str:
        return re.sub(r".*/|[-_ ]?v\d+\s*$|[\W_]", "", text.lower())

    by_stem = {stem(candidate): candidate for candidate in candidates}
    found = difflib.get_close_matches(stem(name), by_stem, 1, _ALIKE)
    return by_stem[found[0]] if found else None
