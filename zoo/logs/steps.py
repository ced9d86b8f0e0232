"""Logged steps, whichever file they came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.policies.encodings import element_names
from zoo.spaces import Key, MaskLayout, Space, choice_sizes, parts_of

MAX_CELLS, MAX_COLUMNS = 200_000_000, 4096
type Parts = dict[Key, np.ndarray]


@dataclass(frozen=True)
class Names:
    """What to call the elements of an observation, and the options of the categories."""

    observations: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # of the actions, laid out as a mask is
    categories: dict[str, list[str]] = field(default_factory=dict)  # by column, counted from 0


@dataclass(frozen=True)
class Logs:
    """A row per step, in the env's own units, with the steps of each episode in order."""

    observation_space: Space
    action_space: Space
    observations: Parts
    actions: Parts
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    masks: np.ndarray | None = None
    names: Names = field(default_factory=Names)
    last_observations: Parts | None = None  # a row per episode: where its last step led

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"<Logs: {len(self):,} steps of {len(self.returns):,} episodes>"

    @property
    def episodes(self) -> np.ndarray:
        """Each step's, counted from 0."""
        return np.asarray(self.ended.cumsum() - self.ended)

    @property
    def returns(self) -> np.ndarray:
        return np.bincount(self.episodes, self.rewards)


def column_names(space: Space, plain: str) -> list[str]:
    """A name for each element, in order. `plain` stands for a space that has no parts."""
    return [
        name
        for key, part in parts_of(space).items()
        for name in element_names(
            part.shape, plain if key is None else f"{plain}/{key}".removeprefix("obs/")
        )
    ]


def as_columns(parts: Parts) -> list[np.ndarray]:
    return [column for part in parts.values() for column in part.reshape(len(part), -1).T]


def as_parts(space: Space, columns: list[np.ndarray]) -> Parts:
    """Undo `as_columns`."""
    parts, first = dict[Key, np.ndarray](), 0
    for key, part in parts_of(space).items():
        own = columns[first : first + int(np.prod(part.shape))]
        stacked = np.stack(own, axis=1, dtype=part.dtype, casting="unsafe")
        parts[key], first = stacked.reshape(-1, *part.shape), first + len(own)
    return parts


def first_impossible(space: Space, columns: list[np.ndarray]) -> tuple[int, int, str] | None:
    """The row and the column of a value that `space` cannot hold, and what it should be."""
    ranges = list[Any]()
    for part in parts_of(space).values():
        sizes, starts = choice_sizes(part), np.ravel(getattr(part, "start", 0))
        choices = (
            zip(np.broadcast_to(starts, sizes.shape), sizes, strict=True) if len(sizes) else ()
        )
        ranges += list(choices) or [None] * int(np.prod(part.shape))
    for index, (column, choice) in enumerate(zip(columns, ranges, strict=True)):
        is_bad, wanted = ~np.isfinite(column), "a finite number"
        if choice:
            low, high = choice[0], sum(choice) - 1
            is_bad |= (column < low) | (column > high) | (column != np.round(column))
            wanted = f"a whole number from {low} to {high}"
        if is_bad.any():
            return int(is_bad.argmax()), index, wanted
    return None


def first_illegal(logs: Logs) -> int | None:
    """The row of an action that its own mask forbids."""
    if logs.masks is None:
        return None
    choices = [
        logs.actions[key].reshape(len(logs), -1) - np.ravel(getattr(part, "start", 0))
        for key, part in parts_of(logs.action_space).items()
        if len(choice_sizes(part))
    ]
    options = np.hstack(choices).astype(np.int64) + MaskLayout(logs.action_space).bounds[:-1]
    is_legal = np.take_along_axis(logs.masks, options, axis=1).all(axis=1)
    return None if is_legal.all() else int(is_legal.argmin())


def check_size(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ZooError(f"it has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if n_rows * n_columns > MAX_CELLS:
        raise ZooError(f"it has more than {MAX_CELLS:,} values, which is the limit")
