"""A replay buffer of single steps, part of which is reserved for those with high returns."""

from typing import Any

import numpy as np

from zoo.algos.rollout import Rollout, rows
from zoo.envs.stacking import Stacking
from zoo.errors import ZooError


def as_records(rollout: Rollout, returns: np.ndarray, stacking: Stacking) -> np.ndarray:
    """A record per step. Of a stacked successor, only the newest frame is kept."""
    _, next_frames = rollout.with_successors(stacking.split(rollout.every_state())[-1])
    fields = {
        "observation": rows(rollout.features),
        "next_frame": rows(next_frames),
        "action": rows(rollout.actions),
        "log_prob": rows(rollout.log_probs),
        "reward": rows(rollout.rewards).astype(np.float32),
        "terminated": rows(rollout.terminated),
        "return": rows(returns).astype(np.float32),
    }
    layout = [(name, each.dtype, each.shape[1:]) for name, each in fields.items()]
    records = np.empty(rollout.rewards.size, np.dtype(layout, align=True))
    for name, each in fields.items():
        records[name] = each
    return records


class TransitionReplay:
    """A `reserved_share` of new records, of the capacity and of each batch goes by the reserve.

    A full reserve drops its lowest returns. The rest of the buffer drops records at random.
    """

    def __init__(self, capacity: int, reserved_share: float, stacking: Stacking) -> None:
        self._share, self.stacking = reserved_share, stacking
        n_reserved = min(round(capacity * reserved_share), capacity - 1)
        self._capacities = {"ordinary": capacity - n_reserved, "reserved": n_reserved}
        self._sizes = dict.fromkeys(self._capacities, 0)
        self._parts: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return sum(self._sizes.values())

    def bytes_per_step(self, observation_bytes: int) -> float:
        return observation_bytes * (1 + 1 / self.stacking.n_frames)

    def add(self, records: np.ndarray, rng: np.random.Generator) -> None:
        is_reserved = rng.random(len(records)) < self._share * bool(self._capacities["reserved"])
        left = self._append("ordinary", records[~is_reserved])[: self._capacities["ordinary"]]
        ordinary = self._parts["ordinary"]
        ordinary[rng.choice(len(ordinary), len(left), replace=False)] = left

        left, reserved = self._append("reserved", records[is_reserved]), self._parts["reserved"]
        if len(left):
            returns = np.concatenate([reserved["return"], left["return"]])
            is_kept = np.ones(len(returns), bool)
            is_kept[np.argpartition(returns, len(left))[: len(left)]] = False
            reserved[~is_kept[: len(reserved)]] = left[is_kept[len(reserved) :]]

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Without replacement, so fewer than `size` while the buffer is short."""
        n_reserved = min(round(size * self._share), self._sizes["reserved"])
        n_ordinary = min(size - n_reserved, self._sizes["ordinary"])
        counts = {
            "ordinary": n_ordinary,
            "reserved": n_reserved if n_ordinary else min(size, self._sizes["reserved"]),
        }
        drawn = [
            self._parts[name].take(rng.choice(self._sizes[name], count, replace=False))
            for name, count in counts.items()
            if count
        ]
        return drawn[0] if len(drawn) == 1 else np.concatenate(drawn)

    def successors(self, records: np.ndarray) -> np.ndarray:
        older = self.stacking.split(records["observation"])[1:]
        return self.stacking.join([*older, records["next_frame"]])

    def state_dict(self) -> dict[str, Any]:
        return {name: part[: self._sizes[name]] for name, part in self._parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._parts, self._sizes = {}, dict.fromkeys(self._capacities, 0)
        for name, records in state.items():
            if len(self._append(name, records)):
                raise ZooError("its replay buffer was filled with other settings")

    def _append(self, name: str, records: np.ndarray) -> np.ndarray:
        """Fill the free places, and return the records that found none."""
        if name not in self._parts:
            self._parts[name] = np.zeros(self._capacities[name], records.dtype)
        size = self._sizes[name]
        fitting = records[: self._capacities[name] - size]
        self._parts[name][size : size + len(fitting)] = fitting
        self._sizes[name] += len(fitting)
        return records[len(fitting) :]
