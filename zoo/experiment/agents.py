"""A model together with an env that suits it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import gymnasium
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecMonitor,
    is_vecenv_wrapped,
    unwrap_vec_normalize,
)

from zoo.algos.registry import get_algorithm
from zoo.envs.batched import BatchedVecEnv
from zoo.envs.building import EVALUATION_STEP_CAP, make_env, usable_env, with_vec_wrappers
from zoo.envs.ids import stands_in_for
from zoo.envs.normalizing import normalizer_state, restore_normalizer
from zoo.envs.recipe import EnvRecipe, Normalization, import_packages, typed_id
from zoo.envs.tally import Tally
from zoo.errors import ZooError
from zoo.experiment.evaluation import Episode, fresh_seed, play_episodes
from zoo.experiment.rl_zoo_runs import describe_rl_zoo_run
from zoo.experiment.rules import Rule, rule_of
from zoo.experiment.runs import env_name
from zoo.learning.saving import SavedSafely, model_from_manifest
from zoo.spaces import Space, parts_of
from zoo.storage.model_file import existing, read_model_file, reading
from zoo.storage.stock_files import is_stock_file
from zoo.storage.values import decode, encode


@dataclass(frozen=True)
class Agent:
    """`env` gives whole episodes, raw rewards, and the observations that `model` expects."""

    model: SavedSafely
    env: VecEnv
    recipe: EnvRecipe | None  # None for an env object that the user built
    deterministic: bool
    feature_names: list[str] | dict[int, str] | None = None

    @property
    def env_id(self) -> str:
        if self.recipe:
            return self.recipe.env_id
        return str(getattr(self.env.get_attr("spec", 0)[0], "id", "your env"))

    def play(
        self, n_episodes: int | None, seed: int = 0, first: int = 0, **kwargs: Any
    ) -> Iterator[Episode]:
        """Fresh episodes: their seeds served neither training nor the pick of the best model."""
        arguments = (self.model, self.env, fresh_seed(seed) + first, self.deterministic)
        return play_episodes(*arguments, n_episodes, **kwargs)

    def __repr__(self) -> str:
        return f"<Agent on {self.env_id}: {repr(self.model).strip('<>')}>"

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
    env_id: str | None = None,
    deterministic: bool | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    render_mode: str | None = None,
    packages: Iterable[str] = (),
    device: str = "auto",
    recipe: EnvRecipe | None = None,
) -> Agent:
    """Open a model file, ours or RL Zoo's, and build its env.

    :param env_id: For a file from `model.save`, which names no env.
    :param deterministic: None takes the run's own setting.
    :param env_kwargs: Go on top of the saved ones.
    :param packages: Modules to import first. The file may name classes from these and no others.
    :param recipe: In place of the saved one.
    """
    env_id, typed = typed_id(env_id) if env_id else (None, ())
    import_packages(packages := (*packages, *typed))
    kwargs, manifest = (
        dict(env_kwargs or {}),
        None if is_stock_file(path) else read_model_file(path),
    )
    if manifest is None:
        algo, saved_recipe, normalizer = describe_rl_zoo_run(existing(path), packages, env_id)
        info = run_info(saved_recipe, saved_recipe.plays_greedily)
    elif not (info := manifest.get("run") or {}):
        if not (bare := recipe or (env_id and EnvRecipe(env_id=env_id, env_kwargs=kwargs))):
            raise ZooError(f"{path} names no env, as it is from logs or `model.save`; use --env")
        with reading(path):
            space, normalizer = (
                decode(manifest["observation_space"]),
                decode(manifest["normalizer"]),
            )
        bare = _fitted(bare, space, normalizer)
        info = run_info(bare, bare.plays_greedily)
        recipe = bare
    with reading(path):
        recipe = (recipe or EnvRecipe(**decode(info["recipe"], packages))).with_env_kwargs(kwargs)
        is_other = env_id and env_name(env_id) != env_name(recipe.env_id)
        if env_id and is_other and not stands_in_for(recipe.env_id, env_id):
            raise ZooError(f"it was trained on {recipe.env_id}, not {env_id}")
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
            model.saved_normalizer = normalizer
        else:
            model = model_from_manifest(path, manifest, env, packages, {"device": device})
        model.run_info = info
        on_failure.pop_all()
    return Agent(model, model.get_env() or env, recipe, deterministic, names)


@contextmanager
def as_agent(
    subject: Any, env: Any = None, n_envs: int | None = None, render_mode: str | None = None
) -> Iterator[Agent]:
    """An `Agent`, a model, a model file or a rule as an agent. A model is left as it was.

    :param env: An id, a recipe, an env or a VecEnv; by default the one that it was trained on.
    :param n_envs: How many envs to build, where there is a recipe; and likewise `render_mode`.
    """
    if function := rule_of(subject):
        if not isinstance(env, str | EnvRecipe):
            raise ZooError("a rule names no env, so pass a registered id or an EnvRecipe")
        named = EnvRecipe(env_id=typed_id(env)[0]) if isinstance(env, str) else env
        with closing(make_env(named, n_envs or 1, training=False, render_mode=render_mode)) as own:
            yield Agent(cast(Any, Rule(function, own)), own, named, True)
        return
    if isinstance(subject, str | Path):
        given: Any = {"env_id": env} if isinstance(env, str) else {"recipe": env}
        with load_agent(subject, n_envs or 1, render_mode=render_mode, **given) as agent:
            yield agent
        return
    deterministic, names, model = None, None, subject
    if isinstance(subject, Agent):
        is_fit = n_envs in (None, subject.env.num_envs) and render_mode in (
            None,
            subject.env.render_mode,
        )
        if env is None and (subject.recipe is None or is_fit):
            yield subject
            return
        deterministic, names, model = subject.deterministic, subject.feature_names, subject.model
        env = subject.recipe if env is None else env
    if isinstance(model, Rule):
        with ExitStack() as stack:
            if isinstance(env, VecEnv):
                yield Agent(subject.model, env, None, True)
            else:
                yield stack.enter_context(as_agent(model.function, env, n_envs, render_mode))
        return
    if not isinstance(model, SavedSafely):
        raise ZooError(f"expected one of Forest Zoo's models, or an agent, not {type(model)}")
    if model.run_info and deterministic is None:
        deterministic, names = model.run_info["deterministic"], model.run_info.get("feature_names")
    with ExitStack() as stack:
        recipe, vec_env = _env_for(model, env, n_envs or 1, render_mode, stack)
        twin = object.__new__(type(model))
        vars(twin).update(vars(model), saved_normalizer=normalizer_of(model))
        twin._attach(vec_env)
        if deterministic is None:
            deterministic = recipe is None or recipe.plays_greedily
        yield Agent(twin, twin.get_env() or vec_env, recipe, deterministic, decode(names))


def knows_its_env(model: Any) -> bool:
    return isinstance(model, Agent | str | Path) or bool(model.env or model.run_info)


def _env_for(
    model: SavedSafely, env: Any, n_envs: int, render_mode: str | None, stack: ExitStack
) -> tuple[EnvRecipe | None, VecEnv]:
    if env is None:
        env = model.env and (getattr(model.env.unwrapped, "recipe", None) or model.env)
        env = env or (model.run_info and EnvRecipe(**decode(model.run_info["recipe"])))
        if not env:
            raise ZooError("this model has no env, so pass one")
    if isinstance(env, str):
        env = EnvRecipe(env_id=typed_id(env)[0])
    space, normalizer = model.observation_space, normalizer_of(model)
    if isinstance(env, EnvRecipe):
        recipe = _fitted(env, space, normalizer)
        built = make_env(recipe, n_envs, training=False, render_mode=render_mode)
        stack.callback(built.close)
        return recipe, built
    if isinstance(env := usable_env(env), gymnasium.Env):
        is_timed = env.spec and env.spec.max_episode_steps
        tallied = Tally(env, step_cap=math.inf if is_timed else EVALUATION_STEP_CAP)
        layout = _fitted(EnvRecipe(env_id=""), space, normalizer, env.observation_space)
        return None, with_vec_wrappers(BatchedVecEnv(lambda: tallied, 1), layout, training=False)
    if model.env and env.unwrapped is model.env.unwrapped:
        model._last_obs = None  # its episodes are about to be abandoned
    if running := unwrap_vec_normalize(env):
        stack.callback(
            vars(running).update, training=running.training, norm_reward=running.norm_reward
        )
        running.training = running.norm_reward = False
    is_monitored = is_vecenv_wrapped(env, VecMonitor) or env.env_is_wrapped(Monitor)[0]
    return None, env if is_monitored else VecMonitor(env)


def normalizer_of(model: SavedSafely) -> dict[str, Any] | None:
    running = model.get_vec_normalize_env()
    return normalizer_state(running) if running else getattr(model, "saved_normalizer", None)


def _fitted(
    recipe: EnvRecipe, seen: Space, normalizer: dict[str, Any] | None, given: Space | None = None
) -> EnvRecipe:
    """The recipe, with the normaliser and the frame stack that the model must have had."""
    changes: dict[str, Any] = {}
    if normalizer and not recipe.normalize:
        changes["normalize"] = Normalization(**normalizer["options"])
    if not recipe.frame_stack:
        if given is None:
            with closing(make_env(recipe, training=False)) as probe:
                given = probe.observation_space
        sizes = [math.prod(next(iter(parts_of(x).values())).shape) for x in (seen, given)]
        is_stack = sizes[0] > sizes[1] and sizes[0] % sizes[1] == 0 and _repeats(seen, given)
        changes["frame_stack"] = sizes[0] // sizes[1] if is_stack else None
    return recipe.model_copy(update=changes)


def _repeats(stack: Space, frame: Space) -> bool:
    """Whether the bounds are the frame's, repeated. Another env's sizes could divide by chance."""
    stacked, single = (next(iter(parts_of(x).values())) for x in (stack, frame))
    if not all(isinstance(each, gymnasium.spaces.Box) for each in (stacked, single)):
        return False
    is_normalized = (
        stacked.dtype == "float32" and len({*stacked.high.flat, *-stacked.low.ravel()}) == 1
    )
    return bool(is_normalized or {*stacked.high.flat} == {*single.high.flat})
