"""The replay store: segments of play, with whichever columns a batch has, and each frame once."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from zoo.envs.stacking import Stacking
from zoo.errors import ZooError
from zoo.learning.batch import Batch, Columns

NEXT = "next "  # before a state's column: the same of each step's true successor
_FRAMES = ("features", f"{NEXT}features")  # these columns hold the numbers of pooled frames
_SPARE_FRAMES = 1.1


class Retention(Protocol):
    """Which segments a store keeps, and which it hands out. `counts` is all of its state."""

    capacity: int
    counts: list[int]

    def place(
        self, new: Columns, stored: Columns, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the new segments to keep, and the place of each."""

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray: ...

    def in_use(self) -> np.ndarray: ...


class Replay:
    """A segment is `length` steps of one env. A batch's length must be a multiple of that."""

    _columns: Columns
    _users: np.ndarray  # how many stored states have each pooled frame
    _latest: np.ndarray  # the frames of each env's newest state

    def __init__(self, retention: Retention, length: int, stacking: Stacking) -> None:
        self._retention, self._length, self._stacking = retention, length, stacking
        self._forget()

    def __len__(self) -> int:
        """The number of steps that can be drawn."""
        return len(self._retention.in_use()) * self._length

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self._frames, *self._columns.values()))

    def add(self, batch: Batch, rng: np.random.Generator, share: float = 1.0) -> None:
        """Store each segment with the chance `share`."""
        states = {name: batch.every_state(name) for name in batch.last}
        states["features"] = self._pooled(batch, states["features"])
        columns = dict(batch.steps)
        for name, values in states.items():
            columns[name], columns[NEXT + name] = batch.with_successors(values)
        new = {name: self._as_segments(column) for name, column in columns.items()}
        if share < 1:
            is_offered = rng.random(len(new["rewards"])) < share
            new = {name: column[is_offered] for name, column in new.items()}
        if new.keys() != self._columns.keys():  # as when an env has gained masks
            self._columns, self._retention.counts = self._blank(new), self._no_counts()
            self._users[:] = 0
            self._count_users(self._latest, 1)
        kept, places = self._retention.place(new, self._columns, rng)
        for name in _FRAMES:
            self._count_users(self._columns[name][places], -1)
            self._count_users(new[name][kept], 1)
        for name, column in new.items():
            self._columns[name][places] = column[kept]

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """Up to `size` segments, side by side as if each were an env."""
        places = self._retention.draw(size, rng)
        steps = {name: each.take(places, 0).swapaxes(0, 1) for name, each in self._columns.items()}
        successors = {name: steps.pop(NEXT + name) for name in list(steps) if NEXT + name in steps}
        last = {name: each[-1] for name, each in successors.items()}
        timed_out = {name: each[steps["truncated"]] for name, each in successors.items()}
        for states in (steps, last, timed_out):
            frames = np.moveaxis(states["features"], -1, 0)
            states["features"] = self._stacking.join([self._frames.take(ids, 0) for ids in frames])
        return Batch({n: np.ascontiguousarray(each) for n, each in steps.items()}, last, timed_out)

    def state_dict(self) -> dict[str, Any]:
        in_use, n_frames = self._retention.in_use(), np.flatnonzero(self._users).max(initial=0) + 1
        return {
            "counts": list(self._retention.counts),
            "columns": {name: column[in_use] for name, column in self._columns.items()},
            "frames": self._frames[:n_frames],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._forget()
        if not (columns := state["columns"]):
            return
        self._retention.counts = [int(count) for count in state["counts"]]
        in_use = self._retention.in_use()
        if columns["features"].shape != (len(in_use), self._length, self._stacking.n_frames):
            self._forget()
            raise ZooError("its replay buffer was filled with other settings")
        self._allocate_frames(state["frames"])
        self._frames[: len(state["frames"])] = state["frames"]
        self._columns = self._blank(columns)
        for name, column in columns.items():
            self._columns[name][in_use] = column
        for name in _FRAMES:
            self._count_users(columns[name], 1)

    def _forget(self) -> None:
        self._retention.counts, self._columns = self._no_counts(), {}
        # Frame 0 is blank and never given out: it stands for the time before an episode.
        self._frames, self._users = np.zeros(0), np.zeros(0, np.int32)
        self._latest = np.zeros((0, self._stacking.n_frames), np.int64)

    def _no_counts(self) -> list[int]:
        return [0] * len(self._retention.counts)

    def _blank(self, like: Columns) -> Columns:
        capacity = self._retention.capacity
        return {name: np.zeros((capacity, *x.shape[1:]), x.dtype) for name, x in like.items()}

    def _as_segments(self, column: np.ndarray) -> np.ndarray:
        by_segment = column.reshape(-1, self._length, *column.shape[1:]).swapaxes(1, 2)
        return by_segment.reshape(-1, self._length, *column.shape[2:])

    def _pooled(self, batch: Batch, states: np.ndarray) -> np.ndarray:
        """Each state as the numbers of its frames. Those of the state before are used again."""
        frames, n_envs = self._stacking.split(states), batch["rewards"].shape[1]
        if not len(self._frames):
            self._allocate_frames(frames[0][:0])
        ids, n_in_order = np.zeros((len(states), len(frames)), np.int64), batch.n_rows + n_envs
        is_new = np.ones(len(states), bool)
        if len(self._latest) == n_envs:
            ids[:n_envs, -1] = self._latest[:, -1]
            is_new[:n_envs] = _differ(self._frames[self._latest[:, -1]], frames[-1][:n_envs])
        ids[is_new, -1] = self._store(frames[-1][is_new])
        before = np.concatenate(
            [np.arange(n_envs), np.arange(batch.n_rows), np.flatnonzero(batch["truncated"])]
        )
        for age in reversed(range(len(frames) - 1)):
            ids[:, age] = ids[before, age + 1]
            if len(self._latest) == n_envs:
                ids[:n_envs, age] = self._latest[:, age]
            is_other = _differ(self._frames[ids[:, age]], frames[age])
            ids[is_other, age] = 0
            is_other[is_other] = _differ(frames[age][is_other], self._frames[:1])
            ids[is_other, age] = self._store(frames[age][is_other], ids)
        self._count_users(self._latest, -1)
        self._latest = ids[batch.n_rows : n_in_order].copy()
        self._count_users(self._latest, 1)
        return ids

    def _store(self, frames: np.ndarray, taken: np.ndarray | int = 0) -> np.ndarray:
        is_free = self._users == 0
        is_free[0] = is_free[taken] = False
        free = np.flatnonzero(is_free)[: len(frames)]
        if len(free) < len(frames):
            size = len(self._frames) + max(len(frames), len(self._frames) // 4)
            # In place, so that a large pool is not in memory twice.
            self._frames = np.require(self._frames, requirements="O")
            self._frames.resize((size, *frames.shape[1:]), refcheck=False)
            self._users = np.pad(self._users, (0, size - len(self._users)))
            return self._store(frames, taken)
        self._frames[free] = frames
        return free

    def _allocate_frames(self, at_least: np.ndarray) -> None:
        size = max(len(at_least), int(_SPARE_FRAMES * self._retention.capacity * self._length))
        self._frames = np.zeros((size + 1, *at_least.shape[1:]), at_least.dtype)
        self._users = np.zeros(size + 1, np.int32)

    def _count_users(self, ids: np.ndarray, change: int) -> None:
        np.add.at(self._users, ids.ravel(), np.int32(change))


def _differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray((one != other).any(axis=tuple(range(1, one.ndim))))
