"""Python values as plain JSON data, and back, without pickle.

What JSON lacks becomes a one-key mapping such as `{"$tuple": [...]}`. Arrays stay arrays: the model
file stores them as members of their own.
"""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.noise import (
    ActionNoise,
    NormalActionNoise,
    OrnsteinUhlenbeckActionNoise,
)
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule

from zoo.errors import ZooError
from zoo.storage.names import dotted_name, resolve

_SCHEDULE_GRID = np.linspace(0, 1, 1001)


@dataclass(frozen=True)
class TabulatedSchedule:
    """A schedule that was a function when it was saved."""

    values: tuple[float, ...]

    def __call__(self, progress_remaining: float) -> float:
        return float(np.interp(progress_remaining, _SCHEDULE_GRID, self.values))


def encode_schedule(schedule: Any) -> Any:
    """`encode` for an option, where a function is one of the remaining progress."""
    if isinstance(schedule, FloatSchedule):
        schedule = schedule.value_schedule
    if isinstance(schedule, ConstantSchedule):
        return schedule.val
    if isinstance(schedule, LinearSchedule):
        return {"$linear": [schedule.start, schedule.end, schedule.end_fraction]}
    if callable(schedule) and not isinstance(schedule, type | ActionNoise):
        return {"$tabulated": [float(schedule(float(point))) for point in _SCHEDULE_GRID]}
    return encode(schedule)


def encode(value: Any) -> Any:
    match value:
        case Enum():
            return encode(value.value)
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str() | np.ndarray():
            return value
        case PurePath():
            return str(value)
        case torch.Tensor():
            return {"$tensor": value.detach().cpu().numpy()}
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"$tuple": [encode(item) for item in value]}
        case spaces.Space():
            return _encode_space(value)
        case OrnsteinUhlenbeckActionNoise():
            return {"$OUNoise": encode([value._mu, value._sigma, value._theta, value._dt])}
        case NormalActionNoise():
            return {"$NormalNoise": encode([value._mu, value._sigma])}
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: encode(item) for key, item in value.items()}
        case Mapping():
            return {"$items": [[encode(key), encode(item)] for key, item in value.items()]}
    if inspect.isclass(value) or inspect.isfunction(value):
        return {"$name": dotted_name(value)}
    raise ZooError(f"a {type(value).__name__} cannot be stored in a model file: {value!r}")


def _encode_space(space: spaces.Space[Any]) -> dict[str, Any]:
    dtype = str(space.dtype)
    match space:
        case spaces.Box():
            return {"$Box": [space.low, space.high]}
        case spaces.Discrete():
            return {"$Discrete": [int(space.n), int(space.start), dtype]}
        case spaces.MultiDiscrete():
            return {"$MultiDiscrete": [space.nvec, space.start]}
        case spaces.MultiBinary():
            return {"$MultiBinary": [encode(space.n)]}
        case spaces.Dict():
            return {"$Dict": [[key, _encode_space(part)] for key, part in space.items()]}
        case spaces.Tuple():
            return {"$TupleSpace": list(map(_encode_space, space.spaces))}
    raise ZooError(f"a {type(space).__name__} space cannot be stored in a model file")


def decode(data: Any, packages: Collection[str] = ()) -> Any:
    """Undo `encode`. Classes come from the table in `names`, or from one of `packages`."""
    if isinstance(data, list):
        return [decode(item, packages) for item in data]
    if not isinstance(data, dict):
        return data
    decoded = {key: decode(item, packages) for key, item in data.items()}
    if len(decoded) != 1 or not next(iter(decoded)).startswith("$"):
        return decoded
    match next(iter(decoded.items())):
        case "$tuple", list(items):
            return tuple(items)
        case "$items", list(items):
            return dict(items)
        case "$tensor", np.ndarray() as array:
            return torch.from_numpy(array)
        case "$name", str(name):
            return resolve(name, packages)
        case "$linear", [start, end, end_fraction]:
            return LinearSchedule(float(start), float(end), float(end_fraction))
        case "$tabulated", list(values) if len(values) == len(_SCHEDULE_GRID):
            return TabulatedSchedule(tuple(map(float, values)))
        case "$OUNoise", [mean, sigma, theta, dt]:
            return OrnsteinUhlenbeckActionNoise(mean, sigma, float(theta), float(dt))
        case "$NormalNoise", [mean, sigma]:
            return NormalActionNoise(mean, sigma)
        case "$Box", [np.ndarray() as low, np.ndarray() as high]:
            return spaces.Box(low, high, dtype=low.dtype.type)
        case "$Discrete", [n, start, str(dtype)]:
            return spaces.Discrete(n, start=start, dtype=np.dtype(dtype).type)
        case "$MultiDiscrete", [np.ndarray() as sizes, start]:
            return spaces.MultiDiscrete(sizes, dtype=sizes.dtype.type, start=start)
        case "$MultiBinary", [shape]:
            return spaces.MultiBinary(shape)
        case "$Dict", list(parts):
            return spaces.Dict([(key, part) for key, part in parts])
        case "$TupleSpace", list(parts):
            return spaces.Tuple(parts)
    raise ZooError(f"unreadable value tagged {next(iter(decoded))!r}")
