"""What builds an env, as data. One recipe serves training, evaluation and play."""

import math
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Annotated, Any, Literal, Self

import numpy as np
from gymnasium.envs.registration import EnvSpec
from pydantic import BaseModel, ConfigDict, Field, model_validator

from zoo.envs.ids import FLAPPY_BIRD, find_spec
from zoo.envs.ram_ids import ATARI_ENTRY_POINT
from zoo.errors import ZooError

Wrappers = tuple[tuple[Callable[..., Any], dict[str, Any]], ...]
_Positive = Annotated[float, Field(gt=0)]

_SIZE_ARGUMENTS = {"stack_size", "n_stack", "shape", "width", "height", "bins", "num_repeats"}
_LARGEST_GROWTH = 1 << 22
_FLAPPY_BIRD_DEFAULTS = {"use_lidar": False, "max_episode_steps": 1000}


class Record(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)


class Normalization(Record):
    """The arguments of SB3's `VecNormalize`."""

    norm_obs: bool = True
    norm_reward: bool = True
    clip_obs: _Positive = 10.0
    clip_reward: _Positive = 10.0
    gamma: Annotated[float, Field(ge=0, le=1)] = 0.99
    epsilon: _Positive = 1e-8
    norm_obs_keys: list[str] | None = None


class MonitorOptions(Record):
    """Keys of an episode's last `info` to log beside its score."""

    info_keywords: tuple[str, ...] = ()


class EnvRecipe(Record):
    """An env id and what wraps it, in the order of the fields."""

    env_id: str
    env_kwargs: dict[str, Any] = {}
    monitor_kwargs: MonitorOptions = MonitorOptions()
    env_wrapper: Wrappers = ()
    vec_env_wrapper: Wrappers = ()
    normalize: Normalization | None = None
    frame_stack: Annotated[int, Field(ge=1, le=256)] | None = None

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        """A model file may name the libraries' wrappers, whose buffers grow with these sizes."""
        sizes = [
            float(size)
            for wrapper, kwargs in (*self.env_wrapper, *self.vec_env_wrapper)
            if str(getattr(wrapper, "__module__", "")).startswith(
                ("gymnasium.", "stable_baselines3.")
            )
            for name in kwargs.keys() & _SIZE_ARGUMENTS
            for size in np.ravel(kwargs[name])
        ]
        if math.prod(max(1, size) for size in sizes) * (self.frame_stack or 1) > _LARGEST_GROWTH:
            raise ValueError(f"its wrappers' sizes multiply to more than {_LARGEST_GROWTH:,}")
        return self

    @property
    def spec(self) -> EnvSpec:
        return find_spec(self.env_id)

    @property
    def family(self) -> Literal["atari", "atari_ram", "mujoco"] | None:
        """The group of envs that share a hyperparameter entry with this one, if any."""
        entry_point = str(self.spec.entry_point)
        if entry_point == ATARI_ENTRY_POINT:
            is_ram = (self.spec.kwargs | self.env_kwargs).get("obs_type") == "ram"
            return "atari_ram" if is_ram else "atari"
        return "mujoco" if entry_point.startswith("gymnasium.envs.mujoco") else None

    @property
    def is_atari(self) -> bool:
        return self.family in ("atari", "atari_ram")

    @property
    def plays_greedily(self) -> bool:
        """RL Zoo's default: in these families a greedy agent tends to get stuck."""
        return not (self.is_atari or self.env_id.startswith("MiniGrid"))

    @property
    def make_kwargs(self) -> dict[str, Any]:
        """`env_kwargs` on top of our defaults for this env."""
        kwargs = (_FLAPPY_BIRD_DEFAULTS if self.env_id == FLAPPY_BIRD else {}) | self.env_kwargs
        limit = kwargs.get("max_episode_steps")
        if isinstance(limit, float) and limit.is_integer():  # as `1e3` is
            kwargs["max_episode_steps"] = int(limit)
        return kwargs

    def with_env_kwargs(self, env_kwargs: dict[str, Any]) -> EnvRecipe:
        return self.model_copy(update={"env_kwargs": self.env_kwargs | env_kwargs})


def typed_id(env_id: str) -> tuple[str, tuple[str, ...]]:
    """The id in a `module:Env-v0` that the user typed, and that module, which gets imported."""
    package, _, name = env_id.rpartition(":")
    packages = (package,) if package else ()
    import_packages(packages)
    return name, packages


def import_packages(packages: Iterable[str]) -> None:
    for package in packages:
        try:
            import_module(package)
        except (ImportError, ValueError, TypeError) as error:
            raise ZooError(f"cannot import {package!r}: {error}") from error
