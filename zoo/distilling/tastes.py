"""What a fit counts as a bad mistake. A winning tree passes its taste on, so play tunes it."""

from typing import NamedTuple, Self

import numpy as np

from zoo.distilling.lessons import Lessons
from zoo.policies.tree_policy import TreePolicy
from zoo.trees.rules import FlatTrees, Node

_PATIENCES = (0.03, 0.1, 0.3)  # these and the nudge are in units of the usual gap
_NUDGE = 0.3
_BALANCES = (0.0, 0.5, 0.7)


class Taste(NamedTuple):
    """`tilt` is added to the teacher's logits: a weak player may do best to be more careful.

    `patience` and `balance` are the judge's.
    """

    tilt: np.ndarray
    patience: float
    balance: float

    @classmethod
    def after(cls, parent: Self | None, lessons: Lessons, rng: np.random.Generator) -> Self:
        gap, uses = lessons.usual_gap, (lessons.gaps == 0).sum(axis=0)
        drawn = gap * rng.choice(_PATIENCES), rng.choice(_BALANCES)
        if parent is None or not len(uses) or rng.random() < 0.2:
            return cls(np.zeros(len(uses)), *drawn)
        nudge = rng.multinomial(1, uses / uses.sum()) * rng.normal(0, _NUDGE * gap)
        tilt = parent.tilt + nudge * (rng.random() < 0.7)
        return cls(tilt, *np.where(rng.random(2) < 0.4, drawn, parent[1:]))

    def applied(
        self, lessons: Lessons, policy: TreePolicy, start: Node | None, loyalty: float
    ) -> Lessons:
        """`loyalty` leaves only the worse mistakes of `start` to mend: a whole refit overshoots."""
        head, numbers = policy.head, lessons.numbers
        tilts = np.tile(self.tilt, (len(lessons.x), 1))
        if start and loyalty:
            outputs = FlatTrees.of([start]).predict(lessons.x, head.n_outputs)[0]
            masks = lessons.legal if policy.ranks_actions else None
            own = head.sample(policy.for_the_head(outputs), None, masks)
            chosen = own[:, : head.n_choices].astype(int) + head.bounds[:-1]
            tilts[np.arange(len(own))[:, None], chosen] += loyalty * lessons.usual_gap
            numbers = (numbers + loyalty * own[:, head.n_choices :].clip(-1, 1)) / (1 + loyalty)
        return lessons.tilted(tilts, head.bounds)._replace(numbers=numbers)
