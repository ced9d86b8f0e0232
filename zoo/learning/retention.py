"""The rules by which a replay store keeps and draws its segments."""

import numpy as np

from zoo.learning.batch import Columns


class Newest:
    """A ring, drawn from with replacement."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.counts = capacity, [0]

    def place(
        self, new: Columns, stored: Columns, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        kept = np.arange(len(new["rewards"]))[-self.capacity :]
        places = (self.counts[0] + np.arange(len(kept))) % self.capacity
        self.counts[0] += len(kept)
        return kept, places

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(min(self.counts[0], self.capacity), size=size)

    def in_use(self) -> np.ndarray:
        return np.arange(min(self.counts[0], self.capacity))


class WithReserve:
    """A `share` of new segments, of the capacity and of each draw goes by the reserve.

    A full reserve drops its lowest `returns`. The rest of the store drops segments at random.
    """

    def __init__(self, capacity: int, share: float) -> None:
        self.capacity, self.counts, self._share = capacity, [0, 0], share
        self._n_reserved = min(round(capacity * share), capacity - 1)
        self._n_ordinary = capacity - self._n_reserved

    def place(
        self, new: Columns, stored: Columns, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        is_reserved = rng.random(len(new["rewards"])) < self._share * bool(self._n_reserved)
        ordinary = np.flatnonzero(~is_reserved)[: self._n_ordinary]
        filled = self.counts[0]
        self.counts[0] = min(filled + len(ordinary), self._n_ordinary)
        n_replaced = filled + len(ordinary) - self.counts[0]
        places = [np.arange(filled, self.counts[0]), rng.choice(filled, n_replaced, replace=False)]

        reserved, held = np.flatnonzero(is_reserved), self._n_ordinary + np.arange(self.counts[1])
        n_dropped = max(0, len(held) + len(reserved) - self._n_reserved)
        is_kept = np.ones(len(held) + len(reserved), bool)
        if n_dropped:
            returns = np.concatenate([stored["returns"][held, 0], new["returns"][reserved, 0]])
            is_kept[np.argpartition(returns, n_dropped)[:n_dropped]] = False
        self.counts[1] = int(is_kept.sum())
        places += [
            held[~is_kept[: len(held)]],
            self._n_ordinary + np.arange(len(held), self.counts[1]),
        ]
        return np.concatenate([ordinary, reserved[is_kept[len(held) :]]]), np.concatenate(places)

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Without replacement, so fewer than `size` while the store is short."""
        n_reserved = min(round(size * self._share), self.counts[1])
        n_ordinary = min(size - n_reserved, self.counts[0])
        ordinary = rng.choice(self.counts[0], n_ordinary, replace=False)
        n_reserved = n_reserved if n_ordinary else min(size, self.counts[1])
        if not n_reserved:
            return ordinary
        reserved = self._n_ordinary + rng.choice(self.counts[1], n_reserved, replace=False)
        return np.concatenate([ordinary, reserved])

    def in_use(self) -> np.ndarray:
        reserved = self._n_ordinary + np.arange(min(self.counts[1], self._n_reserved))
        return np.concatenate([np.arange(min(self.counts[0], self._n_ordinary)), reserved])
