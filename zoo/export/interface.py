"""What an exported agent is given: the env's own observations, before any VecEnv wrapper."""

import keyword
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common import vec_env
from stable_baselines3.common.preprocessing import is_image_space

from zoo.envs.building import FlatObservations, nested_space
from zoo.envs.masks import has_masks
from zoo.envs.normalizing import normalizer_state
from zoo.errors import ZooError
from zoo.experiment.agents import Agent, as_agent, knows_its_env
from zoo.experiment.naming import Names, names_of
from zoo.policies.encodings import Flags, Numbers
from zoo.policies.features import frame_shape
from zoo.spaces import Key, Space, parts_of

_PASS_THROUGH = (vec_env.VecMonitor, vec_env.VecCheckNan)


class Source(NamedTuple):
    """Where a feature comes from: the value at `offset` in a part, as the env lays that out."""

    key: Key
    offset: int
    age: int  # 0 for the newest frame; k for the change from k frames ago to the frame after
    origin: float = 0
    category: int | None = None  # for a flag


@dataclass
class Interface:
    model: Any
    title: str
    space: Space  # of one observation, nested as the env gives it
    is_masked: bool
    names: Names | None  # for forests and trees
    n_frames: int = 1
    normalizer: dict[str, Any] | None = None
    normalizes_stacks: bool = False
    transposed: set[Key] = field(default_factory=set)  # parts whose channels the policy has first

    @property
    def parts(self) -> dict[Key, Any]:
        return parts_of(self.space)

    @property
    def offsets(self) -> dict[Key, int]:
        """Where each part begins in a flat observation."""
        sizes = [int(np.prod(part.shape)) for part in self.parts.values()]
        return dict(zip(self.parts, np.cumsum([0, *sizes]).tolist(), strict=False))

    def moments(self, key: Key) -> Any:
        name = "observation" if key is None else f"observation {key}"
        return self.normalizer and self.normalizer["moments"].get(name)

    def places(self, key: Key) -> np.ndarray:
        """One frame of a part as the policy sees it, holding the offsets of the env's values."""
        shape = self.parts[key].shape
        offsets = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        return offsets.transpose(2, 0, 1) if key in self.transposed else offsets

    def sources(self) -> list[Source | None]:
        """For each feature of a forest or a tree. One that describes a picture has none."""
        found: list[Source | None] = []
        for key, part in self.model.policy.features.parts.items():
            places, encoding = self.places(key).ravel().tolist(), part.encoding
            for age in range(len(part.windows)):
                match encoding:
                    case Numbers(origin=origin):
                        origins = [0] * len(places) if origin is None else origin.tolist()
                        found += [
                            Source(key, x, age, y) for x, y in zip(places, origins, strict=True)
                        ]
                    case Flags(sources=sources, values=values):
                        pairs = zip(sources.tolist(), values.tolist(), strict=True)
                        found += [Source(key, places[x], age, category=y) for x, y in pairs]
                    case _:
                        found += [None] * len(encoding)
        return found


@contextmanager
def interface_of(subject: Any, env: Any = None) -> Iterator[Interface]:
    """Of an agent, a model file or a model. Most models need no env for it."""
    if env is None and not knows_its_env(subject):
        yield _from_the_model(subject)
        return
    with as_agent(subject, env) as agent:
        yield _from_the_wrappers(agent)


def _from_the_wrappers(agent: Agent) -> Interface:
    model, env, inner = agent.model, agent.env, agent.env.unwrapped
    found = Interface(
        model,
        f"{type(model).__name__} for {agent.env_id}",
        nested_space(inner) or inner.observation_space,
        model.takes_masks and has_masks(env),
        names_of(model.policy, agent),
    )
    while isinstance(env, vec_env.VecEnvWrapper):
        if type(env) is vec_env.VecTransposeImage:
            found.transposed = set() if env.skip else {*getattr(env, "image_space_keys", [None])}
        elif type(env) is vec_env.VecFrameStack and found.n_frames == 1:
            found.n_frames, found.normalizes_stacks = (
                env.stacked_obs.n_stack,
                bool(found.normalizer),
            )
        elif type(env) is vec_env.VecNormalize and not found.normalizer:
            found.normalizer = normalizer_state(env) if env.norm_obs else None
        elif type(env) not in (*_PASS_THROUGH, FlatObservations):
            raise ZooError(f"an agent behind {type(env).__name__} cannot be exported: it is code")
        env = env.venv
    return found


def _from_the_model(model: Any) -> Interface:
    policy, normalizer = model.policy, model.saved_normalizer
    n_frames = getattr(getattr(policy, "features", None), "n_frames", 1)
    parts = parts_of(model.observation_space)
    for key, part in parts.items():
        if is_image_space(part):
            raise ZooError("pass the env as well: the model does not know how it lays out images")
        if n_frames > 1:
            frame = (..., slice(frame_shape(part, n_frames)[0][-1]))
            parts[key] = spaces.Box(part.low[frame], part.high[frame], dtype=part.dtype)
    found = Interface(
        model,
        type(model).__name__,
        parts[None] if None in parts else spaces.Dict(list(parts.items())),  # type: ignore[arg-type]
        getattr(model, "was_masked", model.takes_masks),
        names_of(policy, None),
        n_frames,
        normalizer if normalizer and normalizer["options"]["norm_obs"] else None,
    )
    if any((x := found.moments(key)) and x[0].shape != part.shape for key, part in parts.items()):
        raise ZooError("pass the env as well: the model does not know how it stacks frames")
    return found


def identifiers(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Distinct lower-case names that are safe in Python and C, whatever text they came from."""
    used, found = {*taken, *keyword.kwlist}, []
    for name in names:
        stem = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:48]
        stem = unique = stem if stem[:1].isalpha() else f"x_{stem}"
        count = 1
        while unique in used:
            count += 1
            unique = f"{stem}_{count}"
        used.add(unique)
        found.append(unique)
    return found


def comment(text: str) -> str:
    """Text that can end no comment."""
    return " ".join(re.sub(r"[^\w ,;:()\[\]=.+-]", " ", text, flags=re.ASCII).split())[:300]
