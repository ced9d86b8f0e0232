"""The search for the best tree of a size: DAgger with many candidates, a race, and a polish.

Agreement with the teacher is a poor guide to the score, so fitting only proposes, and play decides.
Budgets are in env steps, never in seconds, so that a seed repeats a search.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from zoo.display import score_text
from zoo.distilling.arena import Arena
from zoo.distilling.growing import Grower, cut_at_random
from zoo.distilling.leaves import Judge
from zoo.distilling.lessons import Lessons, Notebook
from zoo.distilling.numbers import Dials
from zoo.distilling.splits import Splitter
from zoo.trees.columns import COLUMN, favourite_pairs
from zoo.trees.rules import Node, count_leaves

P = json.loads(os.environ.get("ZP", "{}"))
FIRST_SEED = 3_500_000_000  # apart from those of training, of evaluation and of reported scores
_FITTED_ROWS = 8_000
_NOTED_ROWS = 12_000
_N_FAVOURITES = 3


@dataclass(eq=False)
class Candidate:
    tree: Node
    tilt: np.ndarray  # by option: what was added to the teacher's logits when it was fitted
    scores: dict[int, float] = field(default_factory=dict)  # by seed

    @property
    def mean(self) -> float:
        return float(np.mean([*self.scores.values()]))


class Search:
    """One teacher's lessons serve every size that is asked for."""

    def __init__(self, arena: Arena, n_steps: int, max_terms: int | None, seed: int) -> None:
        self._arena, self._policy, self._max_terms = arena, arena.student, max_terms
        self._rng, self._notebook = np.random.default_rng(seed), Notebook()
        self._setbacks = Notebook()
        self._hints = _favourite_pairs(arena)
        arena.longest = max(1000, n_steps // 200)
        first = arena.play(None, [(0, each) for each in self._seeds(8)], self._rng, 1.0)
        self._episode_steps = float(first.lengths.mean())
        arena.longest = min(arena.longest, max(100, P.get("long", 2) * first.lengths.max()))
        self._notebook.add(Lessons.join(first.lessons), self._rng)
        self._favourites: list[Candidate] = []
        self.on_progress: Callable[[str], object] | None = None

    def best_tree(self, n_leaves: int, n_steps: int) -> Node:
        arena, began = self._arena, self._arena.n_steps
        _N_ROUNDS = P.get("rounds", 14)
        _IMITATING_SHARE, _POLISHING_SHARE = P.get("imit", 0.8), P.get("pol", 0.0)
        self._favourites = [x for x in self._favourites if count_leaves(x.tree) <= n_leaves]
        for done in range(1, _N_ROUNDS + 1):
            steps = began + _IMITATING_SHARE * n_steps * done / _N_ROUNDS - arena.n_steps
            self._imitate(n_leaves, max(steps, 0))
            if self.on_progress and done % 2 == 0:
                score = score_text(self._favourites[0].mean)
                self.on_progress(
                    f"Up to {n_leaves} leaves, round {done} of {_N_ROUNDS}: {score} so far"
                )
            if P.get("v"):
                print(
                    done,
                    arena.n_steps,
                    [
                        (round(x.mean, 1), len(x.scores), count_leaves(x.tree))
                        for x in self._favourites
                    ], self._favourites[0].why,
                    flush=True,
                )
        polished = self._polish(self._favourites[0].tree, _POLISHING_SHARE * n_steps)
        entrants = [*(Candidate(each, self._favourites[0].tilt) for each in polished), *self._favourites]
        self._race(entrants, began + n_steps - arena.n_steps)
        if P.get("v"):
            print(
                "final",
                arena.n_steps,
                [(round(x.mean, 1), len(x.scores)) for x in entrants],
            )
        return self._favourites[0].tree

    def _imitate(self, n_leaves: int, n_steps: float) -> None:
        n_new = int(np.clip(n_steps / self._episode_steps / P.get("per", 5), 4, P.get("new", 10)))
        entrants, rng = list(self._favourites), self._rng
        head = self._policy.head
        for batch in range(2):
            rows = P.get("rows", _FITTED_ROWS)
            sb = float(rng.choice(P.get("sb", [0, 0.25, 0.5]))) * bool(self._setbacks.rounds)
            memory = float(rng.choice([0.5, 0.8, 1.0]))
            lessons = self._notebook.draw(int(rows * (1 - sb)), memory, rng)
            if sb:
                lessons = Lessons.join([lessons, self._setbacks.draw(int(rows * sb), memory, rng)])
            lessons, splitter = lessons.take(rng.permutation(len(lessons.x))), None
            for _ in range((n_new + batch) // 2):
                start, tilt = None, np.zeros(head.n_logits)
                if self._favourites:
                    parent = self._favourites[rng.integers(len(self._favourites))]
                    nudges = rng.normal(size=len(tilt)) * (rng.random(len(tilt)) < 0.4)
                    tilt = parent.tilt + P.get("tilt", 0.0) * nudges
                    if rng.random() < P.get("warm", 0.6):
                        start = cut_at_random(parent.tree, rng) if rng.random() < 0.5 else parent.tree
                patience = rng.choice(P.get("pat", [0.5, 1, 3, 8]))
                judge = Judge(self._policy, lessons.tilted(tilt, head.bounds), patience, self._max_terms)
                splitter = splitter or Splitter(judge, self._hints, rng)
                tree = Grower(judge, splitter, rng).fit(n_leaves, start)
                tree = Dials(self._policy, tree, lessons.x).turned()
                if all(tree != each.tree for each in entrants):
                    entrants.append(Candidate(tree, tilt))
                    entrants[-1].why = f"sb{sb} p{patience} m{memory} w{int(start is not None)} {tilt.round(1) if tilt.any() else ''}"
        self._race(entrants, n_steps, takes_notes=True)

    def _race(self, entrants: list[Candidate], n_steps: float, takes_notes: bool = False) -> None:
        """The better half of the field goes on to more episodes, on common seeds."""
        field, notes, setbacks = entrants, list[Lessons](), list[Lessons]()
        for _ in range(2):
            n_episodes = int(np.clip(n_steps / 2 / self._episode_steps / len(field), 1, 500))
            seeds = self._seeds(n_episodes)
            entries = [(index, seed) for seed in seeds for index in range(len(field))]
            share = takes_notes * _NOTED_ROWS / 2 / (len(entries) * self._episode_steps)
            played = self._arena.play([each.tree for each in field], entries, self._rng, share)
            for candidate, scores in zip(
                field, played.scores.reshape(n_episodes, -1).T, strict=True
            ):
                candidate.scores.update(zip(seeds, scores.tolist(), strict=True))
            notes, setbacks = notes + played.lessons, setbacks + played.setbacks
            self._episode_steps += (played.lengths.mean() - self._episode_steps) / 2
            field = _ranked(field, caution=0)[: max(_N_FAVOURITES, len(field) // 3)]
        finalists = list(dict.fromkeys([*field, *self._favourites]))
        self._favourites = _ranked(finalists, caution=P.get("caut", 1))[:_N_FAVOURITES]
        for notebook, new in ((self._notebook, notes), (self._setbacks, setbacks)):
            if new:
                notebook.add(Lessons.join(new), self._rng)

    def _polish(self, tree: Node, n_steps: float) -> list[Node]:
        """Climb the score itself: opposite changes play the same episode (Mania et al. 2018)."""
        x = self._notebook.draw(_FITTED_ROWS, 0.5, self._rng).x
        dials, stop = Dials(self._policy, tree, x), self._arena.n_steps + n_steps
        centre, path, n_pairs = np.zeros(len(dials)), list[np.ndarray](), self._arena.width // 2
        noise = P.get("sig", 0.5) / np.sqrt(max(len(dials), 1))
        while len(dials) and self._arena.n_steps < stop and len(path) < 100:
            directions = self._rng.standard_normal((n_pairs, len(dials)))
            trees = [
                dials.turned(centre + sign * noise * each)
                for each in directions
                for sign in (1, -1)
            ]
            entries = list(enumerate(np.repeat(self._seeds(n_pairs), 2).tolist()))
            scores = self._arena.play(trees, entries, self._rng).scores
            leads = scores[::2] - scores[1::2]
            leads = np.sign(leads) * np.sqrt(np.abs(leads))  # so that one crash does not decide
            centre = centre + P.get("lr", 2) * noise * (leads @ directions) / n_pairs / (
                np.sqrt((leads**2).mean()) or 1
            )
            path.append(centre)
            if P.get("v"):
                print("polish", round(scores.mean(), 1), end="; ", flush=True)
        windows = (path[len(path) // 4 : len(path) // 2], path[-len(path) // 3 :], path[-1:])
        return list(dict.fromkeys(dials.turned(np.mean(each, axis=0)) for each in windows if each))

    def _seeds(self, count: int) -> list[int]:
        return list(map(int, FIRST_SEED + self._rng.integers(400_000_000, size=count)))


def _ranked(candidates: list[Candidate], caution: float) -> list[Candidate]:
    """Best first: by skill, less `caution` times the error that so few episodes leave.

    They have played different seeds, so a score is taken as a tree's skill plus a seed's luck.
    """
    table = pd.DataFrame([each.scores for each in candidates]).to_numpy()
    counts, players = (np.isfinite(table).sum(axis=axis) for axis in (1, 0))
    skills = np.nanmean(table, axis=1)
    common = table[:, players == len(table)]
    common = common - common.mean(axis=1, keepdims=True)
    total = np.nanvar(table - skills[:, None]) + 1e-300
    shared = 0.0
    if len(table) > 1 and common.shape[1] > 1:
        shared = 1 - common.var(axis=0, ddof=1).mean() / total
    shared = np.clip(shared, 0.01, 0.99)  # of the variance: what comes with the seed
    for _ in range(50):
        luck = np.nansum(table - skills[:, None], axis=0) / (players + 1 / shared - 1)
        skills = np.nanmean(table - luck, axis=1)
    merits = skills - caution * np.sqrt((1 - shared) * total / counts)
    return [candidates[index] for index in np.lexsort((-counts, -merits))]


def _favourite_pairs(arena: Arena) -> np.ndarray:
    """Those that a teacher's forest tests most, if it has one and sees what the student does."""
    policy = arena.teacher.policy
    if not hasattr(policy, "forest") or policy.features.names != arena.student.features.names:
        return np.zeros(0, COLUMN)
    return favourite_pairs(policy.forest.columns)
