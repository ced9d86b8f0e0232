"""Opening an agent that RL Zoo trained, from the files beside its model."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from stable_baselines3.common.atari_wrappers import AtariWrapper

from zoo.config.files import read_yaml
from zoo.config.literals import parse_value
from zoo.config.resolving import named_list
from zoo.envs.ids import stands_in_for, successor
from zoo.envs.recipe import EnvRecipe, Normalization
from zoo.errors import ZooError
from zoo.storage.model_file import reading
from zoo.storage.names import resolve
from zoo.storage.stock_files import read_stock_normalizer


def describe_rl_zoo_run(
    model_file: Path, packages: Collection[str], asked: str | None = None
) -> tuple[str, EnvRecipe, dict[str, Any] | None]:
    """The algorithm, the recipe and the normaliser. Like a model file, these import nothing.

    :param asked: An id that may stand in for a retired one.
    """
    settings = next(model_file.parent.glob("*/config.yml"), model_file).parent
    if not ((settings / "config.yml").is_file() and (settings / "args.yml").is_file()):
        raise ZooError(
            f"{model_file} is a stock SB3 file with no RL Zoo run around it; "
            "load it from Python, as in `zoo.PPO.load(path, env)`"
        )
    entry, arguments = read_yaml(settings / "config.yml"), read_yaml(settings / "args.yml")
    with reading(model_file):
        values = {key: entry.get(key) for key in ("env_kwargs", "frame_stack", "normalize")}
        values |= {key: parse_value(x) for key, x in values.items() if isinstance(x, str)}
        wrappers: dict[str, Any] = {
            key: named_list(key, entry.get(key), lambda name: resolve(name, packages))
            for key in ("env_wrapper", "vec_env_wrapper")
        }
        normalizer = None
        if values["normalize"]:
            if not (settings / "vecnormalize.pkl").is_file():
                raise ZooError("it was trained with a normaliser, and vecnormalize.pkl is missing")
            normalizer = read_stock_normalizer(settings / "vecnormalize.pkl")
        wrappers["env_wrapper"] = tuple(
            (wrapper, kwargs | {"skips_again": True} if wrapper is AtariWrapper else kwargs)
            for wrapper, kwargs in wrappers["env_wrapper"]
        )
        env_id, kwargs = _playable(str(arguments["env"]), asked)
        recipe = EnvRecipe(
            env_id=env_id,
            env_kwargs=kwargs | (arguments.get("env_kwargs") or values["env_kwargs"] or {}),
            frame_stack=values["frame_stack"],
            normalize=Normalization(**normalizer["options"]) if normalizer else None,
            **wrappers,
        )
        return str(arguments["algo"]), recipe, normalizer


def _playable(trained_on: str, asked: str | None) -> tuple[str, dict[str, Any]]:
    """An id that can be made, and the arguments that give it the observations of `trained_on`."""
    if not (env_id := successor(trained_on)):
        return trained_on, {}
    if asked and stands_in_for(asked, trained_on) and not successor(asked):
        env_id = asked
    print(
        f"note: {trained_on} is retired, so this plays {env_id}, which differs and may score "
        "otherwise; --env chooses another version",
        file=sys.stderr,
    )
    return env_id, {"use_contact_forces": True} if env_id == "Ant-v4" else {}
