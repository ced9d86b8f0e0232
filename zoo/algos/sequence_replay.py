"""A replay buffer of whole segments of play, which holds each frame once."""

from typing import Any

import numpy as np

from zoo.algos.rollout import Rollout
from zoo.envs.stacking import Stacking
from zoo.errors import ZooError

_PER_STEP = ("outputs", "actions", "log_probs", "rewards", "terminated", "truncated")


class SequenceReplay:
    """Keeps the last `n_slots` rollouts, and draws one stored segment for each env.

    Frames go round a ring of their own. A slot knows the ring's row of its first observation, and
    stacks are rebuilt from the rows before. The observations at time-outs are kept apart.
    """

    def __init__(self, n_slots: int, stacking: Stacking) -> None:
        self._n_slots, self._stacking = n_slots, stacking
        self._arrays: dict[str, np.ndarray] = {}
        self._timed_out_at: list[np.ndarray] = []
        self._n_added = self._n_rows = 0

    def __len__(self) -> int:
        """The number of steps that can be drawn."""
        return len(self._whole_slots()) * self._arrays["rewards"][0].size if self._arrays else 0

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self._arrays.values(), *self._timed_out_at))

    def bytes_per_step(self, observation_bytes: int) -> float:
        return observation_bytes / self._stacking.n_frames

    def add(self, rollout: Rollout) -> None:
        if not self._arrays or self._arrays["rewards"].shape[1:] != rollout.rewards.shape:
            self._arrays, self._timed_out_at = self._allocate(rollout), []
            self._n_added = self._n_rows = 0
        arrays = self._arrays
        if not self._n_added or not np.array_equal(arrays["expected"], rollout.features[0]):
            # This rollout does not follow on from the last, so its first stack is all new.
            self._write_frames(np.array(self._stacking.split(rollout.features[0])), False)
        slot = self._n_added % self._n_slots
        arrays["first_row"][slot] = self._n_rows - 1
        for name in _PER_STEP:
            arrays[name][slot] = getattr(rollout, name)
        self._timed_out_at[slot : slot + 1] = [rollout.timed_out_at]
        newest = [
            self._stacking.split(each)[-1] for each in (rollout.features, rollout.last_features)
        ]
        self._write_frames(np.concatenate([newest[0][1:], newest[1][None]]), rollout.ended)
        arrays["expected"][:] = rollout.last_features
        self._n_added += 1

    def sample(self, rng: np.random.Generator) -> Rollout:
        _, n_steps, n_envs = self._arrays["rewards"].shape
        slots, envs = rng.choice(self._whole_slots(), n_envs), np.arange(n_envs)
        steps = {name: self._arrays[name][slots, :, envs].swapaxes(0, 1) for name in _PER_STEP}
        observations = self._observations(self._arrays["first_row"][slots], n_steps + 1)
        timed_out_at = [observations[0, :0]]
        for step, env in np.argwhere(steps["truncated"]):
            earlier = self._arrays["truncated"][slots[env]].ravel()[: step * n_envs + env].sum()
            timed_out_at.append(self._timed_out_at[slots[env]][earlier : earlier + 1])
        return Rollout(
            features=observations[:-1],
            last_features=observations[-1],
            timed_out_at=np.concatenate(timed_out_at),
            **{name: np.ascontiguousarray(each) for name, each in steps.items()},
        )

    def state_dict(self) -> dict[str, Any]:
        arrays = dict(self._arrays)
        for name in arrays.keys() - {"expected"}:  # what was never written is not stored
            is_per_row = name in ("frames", "begins_episode")
            arrays[name] = arrays[name][: self._n_rows if is_per_row else self._n_added]
        timed_out_at = np.concatenate(self._timed_out_at) if self._n_added else None
        counts = [self._n_slots, *self._stacking, self._n_added, self._n_rows]
        return {"arrays": arrays, "timed_out_at": timed_out_at, "counts": counts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        *layout, n_added, n_rows = map(int, state["counts"])
        if layout != [self._n_slots, *self._stacking]:
            raise ZooError("its replay buffer was filled with other settings")
        self._n_added, self._n_rows, self._arrays, self._timed_out_at = n_added, n_rows, {}, []
        for name, saved in state["arrays"].items():
            n_steps = state["arrays"]["rewards"].shape[1]
            self._arrays[name] = (
                saved.copy() if name == "expected" else self._empty(name, saved[0], n_steps)
            )
            self._arrays[name][: len(saved)] = saved
        if n_added:
            counts = state["arrays"]["truncated"].sum(axis=(1, 2))
            self._timed_out_at = np.split(state["timed_out_at"], counts.cumsum()[:-1])

    def _allocate(self, rollout: Rollout) -> dict[str, np.ndarray]:
        examples = {name: getattr(rollout, name) for name in _PER_STEP} | {
            "first_row": np.array(0),
            "frames": self._stacking.split(rollout.last_features)[-1],
            "begins_episode": rollout.terminated[0],
        }
        arrays = {name: self._empty(name, each, len(rollout)) for name, each in examples.items()}
        return arrays | {"expected": rollout.last_features.copy()}

    def _empty(self, name: str, example: np.ndarray, n_steps: int) -> np.ndarray:
        n_rows = self._n_slots * n_steps + self._stacking.n_frames
        length = n_rows if name in ("frames", "begins_episode") else self._n_slots
        return np.zeros((length, *example.shape), example.dtype)

    def _write_frames(self, frames: np.ndarray, begins_episode: np.ndarray | bool) -> None:
        rows = (self._n_rows + np.arange(len(frames))) % len(self._arrays["frames"])
        self._arrays["frames"][rows], self._arrays["begins_episode"][rows] = frames, begins_episode
        self._n_rows += len(frames)

    def _whole_slots(self) -> np.ndarray:
        """Those whose oldest frame has not been written over."""
        oldest_rows = self._arrays["first_row"][: self._n_added] - (self._stacking.n_frames - 1)
        return np.flatnonzero(oldest_rows >= self._n_rows - len(self._arrays["frames"]))

    def _observations(self, first_rows: np.ndarray, length: int) -> np.ndarray:
        """(length, n_envs, ...), with zeros for the frames from before an episode, as SB3 has."""
        n_frames, envs = self._stacking.n_frames, np.arange(len(first_rows))
        rows = (first_rows + np.arange(1 - n_frames, length)[:, None]) % len(self._arrays["frames"])
        frames = self._arrays["frames"][rows, envs]
        episodes = self._arrays["begins_episode"][rows, envs].cumsum(axis=0)
        stacks = self._stacking.join([frames[age : age + length] for age in range(n_frames)])
        for age, frame in enumerate(self._stacking.split(stacks)[:-1]):
            frame[episodes[age : age + length] != episodes[n_frames - 1 :]] = 0
        return stacks
