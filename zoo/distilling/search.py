"""The search for the best tree of a size: rounds of DAgger, each with many trees and a race.

Agreement with the teacher is a poor guide to the score, so fitting only proposes, and play decides.
Budgets are in env steps, never in seconds, so that a seed repeats a search.
"""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from zoo.display import score_text
from zoo.distilling.arena import Arena, Round
from zoo.distilling.growing import Grower
from zoo.distilling.leaves import Judge
from zoo.distilling.lessons import Lessons, Notebook
from zoo.distilling.numbers import Dials
from zoo.distilling.ranking import best_first
from zoo.distilling.splits import Splitter
from zoo.trees.columns import COLUMN, favourite_pairs
from zoo.trees.rules import Node, count_leaves

P = json.loads(os.environ.get("ZP", "{}"))
FIRST_SEED = 3_500_000_000  # apart from those of training, of evaluation and of reported scores
_MOST_ROUNDS, _LEAST_ROUND_STEPS = 12, 4000
_FINAL_SHARE = 0.15
_FITTED_ROWS = _NOTED_ROWS = 8000
_N_FAVOURITES, _N_CHALLENGERS = 3, 2
_SHORTEST_CUT = 300


class Taste(NamedTuple):
    """What a fit counts as a bad mistake. A winner passes its own on, so play tunes these too."""

    tilt: np.ndarray  # by option: added to the teacher's logits
    patience: float
    balance: float


@dataclass(eq=False)
class Candidate:
    tree: Node
    taste: Taste
    scores: dict[int, float] = field(default_factory=dict)  # by seed

    @property
    def mean(self) -> float:
        return float(np.mean([*self.scores.values()]))


class Search:
    """One teacher's lessons serve every size that is asked for."""

    def __init__(self, arena: Arena, n_steps: int, max_terms: int | None, seed: int) -> None:
        self._arena, self._policy, self._max_terms = arena, arena.student, max_terms
        self._rng, self._hints = np.random.default_rng(seed), _favourite_pairs(arena)
        self._usual, self._setbacks, self._favourites = Notebook(), Notebook(), list[Candidate]()
        self._longest = max(1000, n_steps // 200)
        entries = [(0, each) for each in self._seeds(8)]
        first = arena.play(None, entries, self._longest, self._rng, noted_share=1.0)
        self._episode_steps = float(first.lengths.mean())
        self._longest = min(self._longest, max(100, 2 * first.lengths.max()))
        self._usual.add(first.lessons, self._rng)

    def best_tree(self, n_leaves: int, n_steps: int, tell: Callable[[str], object]) -> Node:
        arena, began = self._arena, self._arena.n_steps
        n_rounds = int(np.clip(n_steps // _LEAST_ROUND_STEPS, 1, P.get("rounds", _MOST_ROUNDS)))
        self._favourites = [x for x in self._favourites if count_leaves(x.tree) <= n_leaves]
        for done in range(1, n_rounds + 1):
            steps = began + (1 - _FINAL_SHARE) * n_steps * done / n_rounds - arena.n_steps
            n_fits = 3 if 2 * done <= n_rounds else 2
            self._round(n_leaves, n_fits, max(steps, n_steps / n_rounds / 2))
            if done % 4 == 0:
                score = score_text(self._favourites[0].mean)
                tell(f"Up to {n_leaves} leaves, round {done} of {n_rounds}: {score} so far")
            if P.get("v"):
                print(done, arena.n_steps, [(round(x.mean, 1), len(x.scores), count_leaves(x.tree), ) for x in self._favourites], self._favourites[0].why, flush=True)
        self._contest(self._favourites, max(began + n_steps - arena.n_steps, 0))
        return self._favourites[0].tree

    def _round(self, n_leaves: int, n_fits: int, n_steps: float) -> None:
        entrants, known = list[Candidate](), {each.tree for each in self._favourites}
        for candidate in self._proposals(n_leaves, n_fits):
            if candidate.tree not in known:
                known.add(candidate.tree)
                entrants.append(candidate)
        began = self._arena.n_steps
        challengers = self._qualifiers(entrants, n_steps / 2) if entrants else []
        left = np.clip(began + n_steps - self._arena.n_steps, n_steps / 3, n_steps)
        # Only good trees give lessons: a small one has no room for states that it will never see.
        played = self._contest([*self._favourites, *challengers], left, _NOTED_ROWS)
        self._usual.add(played.lessons, self._rng)
        self._setbacks.add(played.setbacks, self._rng)

    def _proposals(self, n_leaves: int, n_fits: int) -> Iterator[Candidate]:
        """Trees fitted in ways drawn at random, and favourites with a few numbers moved."""
        rng, head = self._rng, self._policy.head
        for _ in range(2):
            sb = rng.choice(P.get("sb", [0.05, 0.3, 0.5]))
            lessons, splitter = self._some_lessons(sb), None
            for _ in range(n_fits):
                parent = self._any_favourite()
                taste = self._varied(parent and parent.taste, lessons)
                tilted = lessons.tilted(taste.tilt, head.bounds)
                judge = Judge(self._policy, tilted, taste.patience, self._max_terms, taste.balance)
                splitter = splitter or Splitter(judge, self._hints, rng)
                start = parent.tree if parent and rng.random() < P.get("warm", 0.6) else None
                tree = Grower(judge, splitter, rng).fit(n_leaves, start, P.get("more", 2))
                c = Candidate(Dials(self._policy, tree, lessons.x).turned(), taste)
                c.why = f"sb{sb} w{int(start is not None)} {taste.tilt.round(1)[-4:]} p{taste[1]:.1f} b{taste[2]}"
                yield c
            for _ in range(4 - n_fits):
                if parent := self._any_favourite():
                    dials = Dials(self._policy, parent.tree, lessons.x)
                    is_turned = rng.random(len(dials)) * len(dials) < 3
                    changes = P.get("sig", 0.15) * rng.normal(size=len(dials)) * is_turned
                    c = Candidate(dials.turned(changes), parent.taste)
                    c.why = "mut"
                    yield c

    def _varied(self, taste: Taste | None, lessons: Lessons) -> Taste:
        rng, gap, uses = self._rng, lessons.usual_gap, (lessons.gaps == 0).sum(axis=0)
        drawn = gap * rng.choice([0.03, 0.1, 0.3]), rng.choice([0.0, 0.5, 0.7])
        if taste is None or not len(uses) or rng.random() < 0.2:
            return Taste(np.zeros(len(uses)), *drawn)
        nudge = rng.multinomial(1, uses / uses.sum()) * rng.normal(0, P.get("tilt", 0.3) * gap)
        nudge *= rng.random() < 0.7
        return Taste(taste.tilt + nudge, *np.where(rng.random(2) < 0.4, drawn, taste[1:]))

    def _some_lessons(self, setback_share: float) -> Lessons:
        rng, n_setbacks = self._rng, int(_FITTED_ROWS * setback_share)
        memory = rng.choice([0.5, 0.8, 1.0])
        parts = self._usual.draw(_FITTED_ROWS - n_setbacks, memory, rng)
        lessons = Lessons.join(parts + self._setbacks.draw(n_setbacks, memory, rng))
        return lessons.take(rng.permutation(len(lessons.x)))

    def _qualifiers(self, entrants: list[Candidate], n_steps: float) -> list[Candidate]:
        """Half of this heat's seeds are those on which the favourite did worst."""
        each = n_steps / len(entrants)
        n_episodes = int(np.clip(each / self._episode_steps, 2, 100))
        known = self._favourites[0].scores if self._favourites else {}
        hard = sorted(known, key=known.__getitem__)[: min(n_episodes, len(known) // 4)]
        seeds = self._rng.permutation(hard)[: int(n_episodes * P.get("hard", 0.5))].tolist()
        seeds += self._seeds(n_episodes - len(seeds))
        is_dear = each < 2 * self._episode_steps
        longest = max(_SHORTEST_CUT, int(each / 2)) if is_dear else self._longest
        scores, _ = self._play(entrants, seeds, longest, 0)
        if P.get("vv"):
            print("   ", [(round(s), e.why) for s, e in zip(scores.mean(axis=1), entrants)], len(seeds))
        best = np.argsort(-scores.mean(axis=1), kind="stable")[:_N_CHALLENGERS]
        return [entrants[index] for index in best]

    def _contest(self, entrants: list[Candidate], n_steps: float, n_noted: int = 0) -> Round:
        """On fresh seeds. Only these scores are kept, as the heat's favour the lucky."""
        seeds = self._seeds(int(np.clip(n_steps / self._episode_steps / len(entrants), 1, 500)))
        scores, played = self._play(entrants, seeds, self._longest, n_noted)
        for candidate, own in zip(entrants, scores.tolist(), strict=True):
            candidate.scores.update(zip(seeds, own, strict=True))
        self._episode_steps += (played.lengths.mean() - self._episode_steps) * 0.7
        order = best_first([each.scores for each in entrants])
        self._favourites = [entrants[index] for index in order[:_N_FAVOURITES]]
        return played

    def _play(
        self, entrants: list[Candidate], seeds: list[int], longest: int, n_noted: int
    ) -> tuple[np.ndarray, Round]:
        """Scores by entrant and seed. About `n_noted` of the steps become lessons."""
        entries = [(index, seed) for seed in seeds for index in range(len(entrants))]
        share = n_noted / len(entries) / min(self._episode_steps, longest)
        trees = [each.tree for each in entrants]
        played = self._arena.play(trees, entries, longest, self._rng, share)
        return played.scores.reshape(len(seeds), -1).T, played

    def _any_favourite(self) -> Candidate | None:
        count = len(self._favourites)
        return self._favourites[self._rng.integers(count)] if count else None

    def _seeds(self, count: int) -> list[int]:
        return list(map(int, FIRST_SEED + self._rng.integers(400_000_000, size=count)))


def _favourite_pairs(arena: Arena) -> np.ndarray:
    """Those that a teacher's forest tests most, if it has one and sees what the student does."""
    policy = arena.teacher.policy
    if not hasattr(policy, "forest") or policy.features.names != arena.student.features.names:
        return np.zeros(0, COLUMN)
    return favourite_pairs(policy.forest.columns)
