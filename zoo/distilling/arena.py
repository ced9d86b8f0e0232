"""Playing many trees side by side, while the teacher says what it would have done."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from zoo.distilling.lessons import Lessons, gaps_of
from zoo.envs.masks import MaskReader
from zoo.policies.array_policy import as_batch
from zoo.policies.tree_policy import TreePolicy
from zoo.trees.rules import FlatTrees, Node

type Entry = tuple[int, int]  # a tree's index, and a seed


class Round(NamedTuple):
    scores: np.ndarray
    lengths: np.ndarray
    lessons: Lessons | None


class Arena:
    """`env` is the teacher's, from `make_env`. The student sees it without the normaliser.

    :param on_steps: Hears how many steps were just played.
    """

    def __init__(
        self,
        teacher: Any,
        env: VecEnv,
        student: TreePolicy,
        is_greedy: bool,
        on_steps: Callable[[int], object],
    ) -> None:
        self.teacher, self.student, self.width = teacher, student, env.num_envs
        self.n_steps, self.longest = 0, np.inf  # played so far, and where an episode is cut
        self._env, self._is_greedy, self._on_steps = env, is_greedy, on_steps
        self._masks, self._view = MaskReader(env), _StudentView(env, student)

    def play(
        self,
        trees: Sequence[Node] | None,
        entries: Sequence[Entry],
        rng: np.random.Generator,
        noted_share: float = 0.0,
    ) -> Round:
        """An episode for each entry; the teacher's if there are no trees.

        :param noted_share: Of the steps, for lessons.
        """
        flat, notes = FlatTrees.of(trees) if trees else None, list[Lessons]()
        waves = [
            self._wave(flat, np.array(entries[first : first + self.width]), rng, noted_share, notes)
            for first in range(0, len(entries), self.width)
        ]
        scores, lengths = map(np.concatenate, zip(*waves, strict=True))
        return Round(scores, lengths, Lessons.join(notes) if notes else None)

    def _wave(
        self,
        flat: FlatTrees | None,
        entries: np.ndarray,
        rng: np.random.Generator,
        noted_share: float,
        notes: list[Lessons],
    ) -> tuple[np.ndarray, np.ndarray]:
        env, head, batched = self._env, self.student.head, self._env.unwrapped
        tree_of_env, seeds = np.resize(entries, (self.width, 2)).T
        scores, lengths = np.zeros(self.width), np.zeros(self.width, int)
        is_playing, dones = np.arange(self.width) < len(entries), np.ones(self.width, bool)
        batched._seeds = seeds.tolist()  # `VecEnv.seed` would give each env another seed
        seen, state, step = env.reset(), None, 0
        with batched.parking(~is_playing):  # type: ignore[attr-defined]
            while is_playing.any() and step < self.longest:
                x, masks = self._view.features(seen, dones, step), self._masks()
                legal = (
                    {"action_masks": masks}
                    if self.teacher.takes_masks and masks is not None
                    else {}
                )
                if flat is None:
                    actions, state = self.teacher.predict(
                        seen, state, dones, self._is_greedy, **legal
                    )
                else:
                    outputs = flat.predict(x, head.n_outputs, tree_of_env)[0]
                    actions = head.actions(self.student.for_the_head(outputs), None, masks)
                if noted_share and (not step or rng.random() < noted_share):
                    lessons, state = self._ask(seen, x, masks, legal, state, dones)
                    notes.append(lessons.take(is_playing))
                seen, rewards, dones, infos = env.step(actions)
                scores += rewards * is_playing
                lengths += is_playing
                self._on_steps(int(is_playing.sum()))
                step += 1
                for index in np.flatnonzero(dones & is_playing):
                    if "episode" in infos[index]:
                        scores[index], is_playing[index] = infos[index]["episode"]["r"], False
        self.n_steps += int(lengths.sum())
        return scores[: len(entries)], lengths[: len(entries)]

    def _ask(
        self, seen: Any, x: np.ndarray, masks: Any, legal: Any, state: Any, dones: np.ndarray
    ) -> tuple[Lessons, Any]:
        head, teacher = self.student.head, self.teacher
        is_greedy = getattr(teacher.policy, "always_greedy", False)  # it may have a state, too
        chances, numbers = np.zeros((len(x), head.n_logits)), np.zeros((len(x), 0))
        if head.n_means or is_greedy:
            actions, state = teacher.predict(seen, state, dones, True, **legal)
            choices, numbers = np.hsplit(head.from_env(actions), [head.n_choices])
            np.put_along_axis(chances, choices.astype(int) + head.bounds[:-1], 1, axis=1)
        if head.n_logits and not is_greedy:
            chances = teacher.action_probabilities(seen, masks)
        gaps = gaps_of(chances, head.bounds)
        is_legal = np.ones(gaps.shape, bool) if masks is None else masks
        return Lessons(x, gaps, is_legal, numbers), state


class _StudentView:
    """The teacher's observations, or a stack of its own of the raw ones if those are normalised."""

    def __init__(self, env: VecEnv, student: TreePolicy) -> None:
        normalizer, self._student, self._stack = unwrap_vec_normalize(env), student, None
        self._normalizer: VecNormalize | None = (
            normalizer if normalizer and normalizer.norm_obs else None
        )
        if self._normalizer and (n_frames := student.features.n_frames) > 1:
            space: Any = self._normalizer.venv.observation_space
            self._stack = StackedObservations[Any](env.num_envs, n_frames, space)

    def features(self, seen: Any, dones: np.ndarray, step: int) -> np.ndarray:
        if self._normalizer:
            seen = self._normalizer.get_original_obs()
            if self._stack:
                # An episode counts only until its first end, so no stack needs clearing later.
                no_ends, infos = np.zeros_like(dones), [dict[str, Any]() for _ in dones]
                seen = (
                    self._stack.update(seen, no_ends, infos)[0] if step else self._stack.reset(seen)
                )
            seen = as_batch(seen, self._student.observation_space)[0]
        return np.asarray(self._student.features(seen, np.float64))
