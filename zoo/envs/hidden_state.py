"""What an env and its wrappers keep from one episode to the next, which a replay cannot rebuild.

A wrapper's numbers and arrays are put back. Anything else, and all of the env's own, is only
compared: a number there may be the handle of a simulator that no longer exists.
"""

import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from numbers import Number
from typing import Any

import gymnasium
import numpy as np

from zoo.envs.tally import layers_of

_SAMPLED_ITEMS = 256
_SAMPLED_NUMBERS = 4096
_DEPTH = 3
# Their state follows from the episode in progress, or has no part in what is learned.
_REPLAYED_OR_IDLE = (
    "zoo.envs.",
    "ale_py.",
    "flappy_bird_gymnasium.",
    "gymnasium.envs.",
    "gymnasium.wrappers.common",
    "gymnasium.wrappers.atari_preprocessing",
    "stable_baselines3.common.monitor",
)


def capture(env: gymnasium.Env[Any, Any]) -> list[dict[str, Any]]:
    """For each layer that may have such state: what can be put back, and a checksum of all."""
    captured = []
    for layer in _stateful_layers(env):
        found = list(_attributes(layer))
        values = {
            path: value.copy() if isinstance(value, np.ndarray) else value
            for path, _, _, value in found
            if isinstance(layer, gymnasium.Wrapper) and _is_numeric(value)
        }
        checksums = {path: _checksum(value, _DEPTH) for path, _, _, value in found}
        captured.append({"values": values, "checksums": checksums})
    return captured


def restore(env: gymnasium.Env[Any, Any], captured: list[dict[str, Any]]) -> list[str]:
    """Returns the names of the attributes that still differ."""
    differing = []
    for layer, saved in zip(_stateful_layers(env), captured, strict=False):
        for path, owner, name, value in list(_attributes(layer)):
            if saved["checksums"].get(path) in (None, _checksum(value, _DEPTH)):
                continue
            if path in saved["values"] and (value is None or _is_numeric(value)):
                kept = saved["values"][path]
                is_scalar = isinstance(value, np.generic) and np.ndim(kept) == 0
                vars(owner)[name] = type(value)(kept) if is_scalar else kept
            else:
                differing.append(f"{type(layer).__name__}.{path}")
    return differing


def _stateful_layers(env: gymnasium.Env[Any, Any]) -> list[Any]:
    layers = layers_of(env)
    return [each for each in layers if not type(each).__module__.startswith(_REPLAYED_OR_IDLE)]


def _attributes(layer: Any) -> Iterator[tuple[str, Any, str, Any]]:
    """Its own, and those of the objects that it holds, such as running statistics."""
    for name, value in vars(layer).items():
        if name.startswith(("_np_random", "_saved_kwargs", "_cached_spec")) or name == "spec":
            continue
        if isinstance(value, gymnasium.Env | gymnasium.Space) or callable(value):
            continue
        if hasattr(value, "__dict__") and not isinstance(value, Mapping | type(np)):
            yield from ((f"{name}.{key}", value, key, each) for key, each in vars(value).items())
        else:
            yield name, layer, name, value


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return type(value) in (bool, int, float)


def _checksum(value: Any, depth_left: int) -> int:
    """Of plain data, of which large collections are sampled. Other objects all count as equal."""
    if isinstance(value, np.random.Generator):
        value = value.bit_generator.state
    elif isinstance(value, np.random.RandomState):
        value = value.get_state(legacy=False)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return zlib.crc32(value.flat[:: 1 + value.size // _SAMPLED_NUMBERS].tobytes())
    if isinstance(value, Number | str | np.generic):
        return zlib.crc32(str(value).encode(errors="replace"))
    if isinstance(value, set | frozenset):
        return len(value)
    if not (depth_left and isinstance(value, list | tuple | deque | dict)):
        return 0
    newest = islice(reversed(value.values() if isinstance(value, dict) else value), _SAMPLED_ITEMS)
    return zlib.crc32(str([len(value), *(_checksum(x, depth_left - 1) for x in newest)]).encode())
