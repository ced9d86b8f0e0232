"""A saved model together with the env that it was trained for."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from stable_baselines3.common.vec_env import VecEnv

from zoo.algos.registry import get_algorithm
from zoo.algos.saving import SavedSafely, model_from_manifest
from zoo.envs.building import make_env
from zoo.envs.normalizing import restore_normalizer
from zoo.envs.recipe import EnvRecipe
from zoo.errors import ZooError
from zoo.experiment.config import import_packages
from zoo.experiment.evaluation import Episode, fresh_seed, play_episodes
from zoo.experiment.rl_zoo_runs import describe_rl_zoo_run
from zoo.storage.model_file import existing, read_model_file, reading
from zoo.storage.stock_files import is_stock_file
from zoo.storage.values import decode, encode


@dataclass(frozen=True)
class Agent:
    """`env` gives whole episodes, raw rewards, and the observations that `model` expects."""

    model: SavedSafely
    env: VecEnv
    recipe: EnvRecipe
    deterministic: bool
    feature_names: list[str] | dict[int, str] | None = None

    def play(self, n_episodes: int | None, seed: int = 0, **kwargs: Any) -> Iterator[Episode]:
        """Fresh episodes: their seeds served neither training nor the pick of the best model."""
        arguments = (self.model, self.env, self.recipe, fresh_seed(seed), self.deterministic)
        return play_episodes(*arguments, n_episodes, **kwargs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.env.close()


def run_info(recipe: EnvRecipe, deterministic: bool, feature_names: Any = None) -> dict[str, Any]:
    """What a model file must hold for `load_agent` to rebuild its env."""
    return {
        "recipe": encode(recipe.model_dump()),
        "deterministic": deterministic,
        "feature_names": encode(feature_names),
    }


def load_agent(
    path: str | Path,
    n_envs: int = 1,
    *,
    deterministic: bool | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    render_mode: str | None = None,
    packages: Iterable[str] = (),
    device: str = "auto",
    recipe: EnvRecipe | None = None,
) -> Agent:
    """Open a run's model file, ours or RL Zoo's, and build its env.

    :param deterministic: None takes the run's own setting.
    :param env_kwargs: Go on top of the saved ones.
    :param packages: Modules to import first. The file may name classes from these and no others.
    :param recipe: In place of the saved one.
    """
    import_packages(packages := tuple(packages))
    manifest = None if is_stock_file(path) else read_model_file(path)
    if manifest is None:
        algo, saved_recipe, normalizer = describe_rl_zoo_run(existing(path), packages)
        info = run_info(saved_recipe, saved_recipe.plays_greedily)
    else:
        info = manifest.get("run") or {}
    with reading(path):
        if not info:
            raise ZooError("it was not saved by `train`, so it names no env; use `zoo.load_model`")
        recipe = recipe or EnvRecipe(**decode(info["recipe"], packages))
        recipe = recipe.with_env_kwargs(dict(env_kwargs or {}))
        names = decode(info.get("feature_names"))
        if deterministic is None:
            deterministic = bool(info["deterministic"])
    with ExitStack() as on_failure:
        env = make_env(recipe, n_envs, training=False, render_mode=render_mode)
        on_failure.callback(env.close)
        if manifest is None:
            with reading(path):
                model = get_algorithm(algo).load(path, env, device, packages=packages)
                if normalizer and (frozen := model.get_vec_normalize_env()):
                    restore_normalizer(frozen, normalizer)
            model.run_info, model.saved_normalizer = info, normalizer
        else:
            model = model_from_manifest(path, manifest, env, packages, {"device": device})
        on_failure.pop_all()
    return Agent(model, model.get_env() or env, recipe, deterministic, names)
