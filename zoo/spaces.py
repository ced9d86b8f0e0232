"""Spaces as named parts, and action masks. A nested part's name is its path, such as `arm/0`."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from zoo.errors import ZooError

type Key = str | None  # None stands for a space that has no parts
type Space = spaces.Space[Any]

PLAIN_SPACES = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
NESTED_SPACES = (spaces.Dict, spaces.Tuple)


def parts_of(space: Space, path: Key = None) -> dict[Key, Any]:
    """The spaces at the bottom of any Dicts and Tuples, in order."""
    if not isinstance(space, NESTED_SPACES):
        return {path: space}
    parts: dict[Key, Any] = {}
    for child_path, child in _children(space.spaces, path):
        for key, part in parts_of(child, child_path).items():
            if key in parts:
                raise ZooError(f"two parts of {space} are both called {key!r}")
            parts[key] = part
    return parts


def is_nested(space: Space) -> bool:
    """Whether it is more than the one Dict that SB3 can take."""
    if isinstance(space, spaces.Dict):
        return list(parts_of(space)) != list(space)
    return isinstance(space, spaces.Tuple)


def flat_space(space: Space) -> Space:
    return spaces.Dict(list(parts_of(space).items())) if is_nested(space) else space  # type: ignore[arg-type]


def split(value: Any, keys: Container[Key], path: Key = None) -> dict[Key, Any]:
    """Those parts of a value, or of a batch, that are among `keys`."""
    if path in keys:
        return {path: value}
    parts: dict[Key, Any] = {}
    if isinstance(value, Mapping | tuple | list):
        for child_path, child in _children(value, path):
            parts |= split(child, keys, child_path)
    return parts


def assemble(space: Space, parts: Mapping[Key, Any], path: Key = None) -> Any:
    """Undo `split`."""
    if not isinstance(space, NESTED_SPACES):
        return parts[path]
    children = [assemble(child, parts, key) for key, child in _children(space.spaces, path)]
    return dict(zip(space, children, strict=True)) if isinstance(space, Mapping) else (*children,)


def one_per_env(space: Space, batches: Mapping[Key, np.ndarray]) -> np.ndarray:
    """What a VecEnv's `step` takes, from a batch of each part: nested actions are objects."""
    if None in batches:
        return batches[None]
    rows = (dict(zip(batches, row, strict=True)) for row in zip(*batches.values(), strict=True))
    return np.fromiter((assemble(space, row) for row in rows), object)


def _children(node: Any, path: Key) -> Iterator[tuple[str, Any]]:
    for name, child in node.items() if isinstance(node, Mapping) else enumerate(node):
        yield (str(name) if path is None else f"{path}/{name}"), child


def choice_sizes(space: Space) -> np.ndarray:
    """How many options each independent choice of a plain space has. A Box has no choices."""
    match space:
        case spaces.Discrete():
            return np.array([space.n], np.int64)
        case spaces.MultiDiscrete():
            return space.nvec.ravel().astype(np.int64)
        case spaces.MultiBinary():
            return np.broadcast_to(np.int64(2), (int(np.prod(space.shape)),))
    return np.zeros(0, np.int64)


class MaskLayout:
    """sb3-contrib's layout: a flag for each option of each choice, one choice after another."""

    def __init__(self, action_space: Space) -> None:
        sizes = {key: choice_sizes(part) for key, part in parts_of(action_space).items()}
        self._keys = [key for key in sizes if len(sizes[key])]
        self.bounds = np.concatenate([[0], *sizes.values()]).cumsum()
        self.width = int(self.bounds[-1])

    def flat(self, mask: Any) -> np.ndarray:
        """A copy of one mask, which may also come as one mask per choice or per part."""
        if type(mask) is np.ndarray and mask.shape == (self.width,):  # the usual case, at each step
            return mask.astype(bool)
        if isinstance(mask, Mapping):
            mask = split(mask, self._keys)
            mask = [mask[key] for key in self._keys if key in mask]
        if isinstance(mask, list | tuple) and mask and np.iterable(mask[0]):
            mask = np.concatenate([self._joined(each) for each in mask])
        flags = np.array(mask, bool)
        if flags.size != self.width:
            raise ZooError(f"an action mask needs {self.width} flags, and one has {flags.size}")
        return flags.reshape(-1)

    def checked(self, masks: Any, n_rows: int) -> np.ndarray:
        """(n_rows, width) flags, from a mask per row or one for them all."""
        if isinstance(masks, np.ndarray) and masks.size == n_rows * self.width:
            flags = masks.reshape(n_rows, -1).astype(bool, copy=False)
        elif isinstance(masks, Mapping) or self._joined(masks).size == self.width:
            flags = np.tile(self.flat(masks), (n_rows, 1))
        elif isinstance(masks, list | tuple | np.ndarray) and len(masks) == n_rows:
            flags = np.array([self.flat(each) for each in masks])
        else:
            raise ZooError(f"action_masks should be {self.width} flags for each of {n_rows} row(s)")
        is_possible = np.logical_or.reduceat(flags, self.bounds[:-1], axis=1)
        if not is_possible.all():
            row, choice = np.argwhere(~is_possible)[0]
            where = f" for part {choice} of the action" if len(self.bounds) > 2 else ""
            raise ZooError(f"action mask {row} allows nothing{where}; one action must be legal")
        return flags

    def _joined(self, mask: Any) -> np.ndarray:
        items = list(mask.values()) if isinstance(mask, Mapping) else mask
        if isinstance(items, list | tuple) and items and np.iterable(items[0]):
            return np.concatenate([self._joined(each) for each in items])
        return np.ravel(items)
