"""The search for the best tree of a size: rounds of DAgger, each with many trees and a race.

Agreement with the teacher is a poor guide to the score, so fitting only proposes, and play decides.
Budgets are in env steps, never in seconds, so that a seed repeats a search.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from zoo.display import score_text
from zoo.distilling.arena import Arena, Round
from zoo.distilling.growing import Grower
from zoo.distilling.leaves import Judge
from zoo.distilling.lessons import Lessons, Notebook
from zoo.distilling.numbers import Dials
from zoo.distilling.ranking import best_first
from zoo.distilling.splits import Splitter
from zoo.distilling.tastes import Taste
from zoo.trees.columns import COLUMN, favourite_pairs
from zoo.trees.rules import Node, count_leaves

FIRST_SEED = 3_500_000_000  # apart from those of training, of evaluation and of reported scores
_MOST_ROUNDS, _LEAST_ROUND_STEPS = 12, 4000
_FINAL_SHARE = 0.15
_FITTED_ROWS = _NOTED_ROWS = 8000
_N_FAVOURITES, _N_CHALLENGERS = 3, 2
_SHORTEST_CUT = 300
_FLAWLESS_EPISODES = 120
_PROPOSALS_PER_SAMPLE = 4
_SETBACK_SHARES = (0.05, 0.3, 0.5)
_LOYALTIES = (0, 0.25, 0.5, 1)
_TURNED_DIALS, _TURN = 3, 0.15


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
        self.episode_steps = float(first.lengths.mean())
        self._heat_steps = min(self._longest, max(_SHORTEST_CUT, 2 * first.lengths.max()))
        self._par = first.scores.tolist()
        self._usual.add(first.lessons, self._rng)

    def best_tree(self, n_leaves: int, n_steps: int, tell: Callable[[str], object]) -> Node:
        arena, began = self._arena, self._arena.n_steps
        n_rounds = int(np.clip(n_steps // _LEAST_ROUND_STEPS, 1, _MOST_ROUNDS))
        self._favourites = [x for x in self._favourites if count_leaves(x.tree) <= n_leaves]
        for done in range(1, n_rounds + 1):
            steps = began + (1 - _FINAL_SHARE) * n_steps * done / n_rounds - arena.n_steps
            n_fits = 3 if 2 * done <= n_rounds else 2
            self._round(n_leaves, n_fits, max(steps, n_steps / n_rounds / 2))
            if self._is_perfect():
                return self._favourites[0].tree
            if done % 4 == 0:
                score = score_text(self._favourites[0].mean)
                tell(f"Up to {n_leaves} leaves, round {done} of {n_rounds}: {score} so far")
        self._contest(self._favourites, max(began + n_steps - arena.n_steps, 0))
        return self._favourites[0].tree

    def _is_perfect(self) -> bool:
        """Every episode of the favourite's has the one score that all of the teacher's had."""
        scores = self._favourites[0].scores
        return len(scores) >= _FLAWLESS_EPISODES and len({*scores.values(), *self._par}) == 1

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
        rng, policy = self._rng, self._policy
        for _ in range(2):
            lessons, splitter = self._some_lessons(rng.choice(_SETBACK_SHARES)), None
            for _ in range(n_fits):
                parent = self._any_favourite()
                taste = Taste.after(parent.taste if parent else None, lessons, rng)
                start = parent.tree if parent and rng.random() < 0.55 else None
                taught = taste.applied(lessons, policy, start, rng.choice(_LOYALTIES))
                judge = Judge(policy, taught, taste.patience, self._max_terms, taste.balance)
                splitter = splitter or Splitter(judge, self._hints, rng)
                tree = Grower(judge, splitter, rng).fit(n_leaves, start, n_tries=2)
                yield Candidate(Dials(policy, tree, lessons.x).turned(), taste)
            for _ in range(_PROPOSALS_PER_SAMPLE - n_fits):
                if parent := self._any_favourite():
                    dials = Dials(policy, parent.tree, lessons.x)
                    is_turned = rng.random(len(dials)) * len(dials) < _TURNED_DIALS
                    changes = rng.normal(0, _TURN, len(dials)) * is_turned
                    yield Candidate(dials.turned(changes), parent.taste)

    def _some_lessons(self, setback_share: float) -> Lessons:
        rng, n_setbacks = self._rng, int(_FITTED_ROWS * setback_share)
        memory = float(rng.choice([0.5, 0.8, 1.0]))
        parts = self._usual.draw(_FITTED_ROWS - n_setbacks, memory, rng)
        lessons = Lessons.join(parts + self._setbacks.draw(n_setbacks, memory, rng))
        return lessons.take(rng.permutation(len(lessons.x)))

    def _qualifiers(self, entrants: list[Candidate], n_steps: float) -> list[Candidate]:
        """Half of this heat's seeds are those on which the favourite did worst."""
        each = n_steps / len(entrants)
        n_episodes = int(np.clip(each / self.episode_steps, 2, 100))
        known = self._favourites[0].scores if self._favourites else {}
        hard = sorted(known, key=known.__getitem__)[: min(n_episodes, len(known) // 4)]
        seeds = self._rng.permutation(hard)[: n_episodes // 2].tolist()
        seeds += self._seeds(n_episodes - len(seeds))
        is_dear = each < 2 * self.episode_steps
        longest = max(_SHORTEST_CUT, int(each / 2)) if is_dear else self._heat_steps
        scores, _ = self._play(entrants, seeds, longest, 0)
        best = np.argsort(-scores.mean(axis=1), kind="stable")[:_N_CHALLENGERS]
        return [entrants[index] for index in best]

    def _contest(self, entrants: list[Candidate], n_steps: float, n_noted: int = 0) -> Round:
        """On fresh seeds. Only these scores are kept, as the heat's favour the lucky."""
        seeds = self._seeds(int(np.clip(n_steps / self.episode_steps / len(entrants), 1, 500)))
        scores, played = self._play(entrants, seeds, self._longest, n_noted)
        for candidate, own in zip(entrants, scores.tolist(), strict=True):
            candidate.scores.update(zip(seeds, own, strict=True))
        self.episode_steps += (played.lengths.mean() - self.episode_steps) * 0.7
        order = best_first([each.scores for each in entrants])
        self._favourites = [entrants[index] for index in order[:_N_FAVOURITES]]
        return played

    def _play(
        self, entrants: list[Candidate], seeds: list[int], longest: int, n_noted: int
    ) -> tuple[np.ndarray, Round]:
        """Scores by entrant and seed. About `n_noted` of the steps become lessons."""
        entries = [(index, seed) for seed in seeds for index in range(len(entrants))]
        share = n_noted / len(entries) / min(self.episode_steps, longest)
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
