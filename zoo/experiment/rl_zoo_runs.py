"""Opening an agent that RL Zoo trained, from the files beside its model."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from zoo.config.files import read_yaml
from zoo.config.literals import parse_value
from zoo.config.resolving import named_list
from zoo.envs.recipe import EnvRecipe, Normalization
from zoo.errors import ZooError
from zoo.storage.model_file import reading
from zoo.storage.names import resolve
from zoo.storage.stock_files import read_stock_normalizer


def describe_rl_zoo_run(
    model_file: Path, packages: Collection[str]
) -> tuple[str, EnvRecipe, dict[str, Any] | None]:
    """The algorithm, the recipe and the normaliser. Like a model file, these import nothing."""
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
        recipe = EnvRecipe(
            env_id=str(arguments["env"]),
            env_kwargs=arguments.get("env_kwargs") or values["env_kwargs"] or {},
            frame_stack=values["frame_stack"],
            normalize=Normalization(**normalizer["options"]) if normalizer else None,
            **wrappers,
        )
        return str(arguments["algo"]), recipe, normalizer
