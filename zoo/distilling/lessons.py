"""States, each with what the teacher thinks of the actions there."""

from typing import NamedTuple, Self

import numpy as np

_LEAST_CHANCE = 1e-30
_MOST_ROWS = 120_000
_MOST_BYTES = 128 << 20
_MOST_REPEATS = 3


class Lessons(NamedTuple):
    """A row per state."""

    x: np.ndarray  # the student's features
    gaps: np.ndarray  # by option: the log of how much likelier the teacher's best one is
    legal: np.ndarray  # by option
    numbers: np.ndarray  # the teacher's Box actions, where the box is -1..1

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in self))

    @property
    def usual_gap(self) -> float:
        gaps = self.gaps[self.legal & (self.gaps > 0)]
        return float(np.median(gaps)) if len(gaps) else 1.0

    def tilted(self, tilt: np.ndarray, bounds: np.ndarray) -> Self:
        """As if the teacher's logits had `tilt` added."""
        if not tilt.any():
            return self
        return self._replace(
            gaps=_below_the_best(np.where(self.legal, tilt - self.gaps, -np.inf), bounds)
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def gaps_of(chances: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    if len(bounds) < 2:
        return np.zeros((len(chances), 0))
    return _below_the_best(np.log(np.maximum(chances, _LEAST_CHANCE), dtype=float), bounds)


def _below_the_best(logs: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    best = np.maximum.reduceat(logs, bounds[:-1], axis=1).repeat(np.diff(bounds), axis=1)
    return np.asarray(np.minimum(best - logs, -np.log(_LEAST_CHANCE)))


class Notebook:
    """The lessons of each round of play. As it fills up, every round is thinned alike."""

    def __init__(self) -> None:
        self.rounds: list[Lessons] = []

    def add(self, parts: list[Lessons], rng: np.random.Generator) -> None:
        if not parts:
            return
        lessons = Lessons.join(parts)
        self.rounds.append(lessons.take(rng.permutation(len(lessons.x))))
        most = min(_MOST_ROWS, _MOST_BYTES // lessons.x[0].nbytes) // len(self.rounds)
        self.rounds = [Lessons(*(x[:most].copy() for x in each)) for each in self.rounds]

    def draw(self, n_rows: int, memory: float, rng: np.random.Generator) -> list[Lessons]:
        """Each round counts `memory` times as much as the next. The first never fades."""
        if not self.rounds:
            return []
        shares = memory ** np.arange(len(self.rounds))[::-1]
        shares[0] = max(shares[0], shares.mean())
        counts = rng.multinomial(n_rows, shares / shares.sum())
        # A round with few rows gives them again, up to a point, so that they keep their weight.
        return [
            each.take(np.tile(rng.permutation(len(each.x)), _MOST_REPEATS)[:count])
            for each, count in zip(self.rounds, counts, strict=True)
        ]
