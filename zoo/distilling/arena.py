"""Playing many trees side by side, while the teacher says what it would have done."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from zoo.distilling.lessons import Lessons, gaps_of
from zoo.envs.atari import LIFE_LOST
from zoo.envs.masks import MaskReader
from zoo.policies.array_policy import as_batch
from zoo.policies.tree_policy import TreePolicy
from zoo.trees.rules import FlatTrees, Node

type Entry = tuple[int, int]  # a tree's index, and a seed
_STEPS_TO_A_SETBACK = 24
_MOST_SETBACKS = 48  # that one wave keeps
_RARE = 0.01


class Round(NamedTuple):
    scores: np.ndarray
    lengths: np.ndarray
    lessons: list[Lessons]
    setbacks: list[Lessons]  # the states just before something went wrong


class _Moment(NamedTuple):
    seen: Any
    x: np.ndarray
    masks: np.ndarray | None

    def take(self, rows: np.ndarray) -> _Moment:
        return _mapped(lambda column: column[rows], self)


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
        self.n_steps = 0  # played so far
        self._env, self._is_greedy, self._on_steps = env, is_greedy, on_steps
        self._masks, self._view = MaskReader(env), _StudentView(env, student)
        self._has_state, self._low_reward = True, -np.inf  # until the teacher has played

    def play(
        self,
        trees: Sequence[Node] | None,
        entries: Sequence[Entry],
        longest: int,
        rng: np.random.Generator,
        noted_share: float = 0.0,
    ) -> Round:
        """An episode for each entry; the teacher's if there are no trees.

        :param longest: Episodes are cut after this many steps.
        :param noted_share: Of the steps, for lessons.
        """
        flat = FlatTrees.of(trees) if trees else None
        waves = [
            self._wave(flat, np.array(entries[k : k + self.width]), longest, rng, noted_share)
            for k in range(0, len(entries), self.width)
        ]
        scores, lengths, lessons, setbacks = zip(*waves, strict=True)
        return Round(
            np.concatenate(scores), np.concatenate(lengths), [*chain(*lessons)], [*chain(*setbacks)]
        )

    def _wave(
        self,
        flat: FlatTrees | None,
        entries: np.ndarray,
        longest: int,
        rng: np.random.Generator,
        noted_share: float,
    ) -> Round:
        env, head, batched = self._env, self.student.head, self._env.unwrapped
        tree_of_env, seeds = np.resize(entries, (self.width, 2)).T
        scores, lengths = np.zeros(self.width), np.zeros(self.width, int)
        is_playing, dones = np.arange(self.width) < len(entries), np.ones(self.width, bool)
        lessons, setbacks, paid = list[Lessons](), list[_Moment](), list[np.ndarray]()
        recent, n_setbacks = deque[_Moment](maxlen=_STEPS_TO_A_SETBACK), 0
        batched._seeds = seeds.tolist()  # `VecEnv.seed` would give each env another seed
        seen, state, step = env.reset(), None, 0
        with batched.parking(~is_playing):  # type: ignore[attr-defined]
            while is_playing.any() and step < longest:
                now = _Moment(seen, self._view.features(seen, dones, step), self._masks())
                earlier = state
                if flat is None:
                    actions, state = self._predict(now, earlier, dones, self._is_greedy)
                else:
                    outputs = flat.predict(now.x, head.n_outputs, tree_of_env)[0]
                    actions = head.actions(self.student.for_the_head(outputs), None, now.masks)
                is_noted = noted_share and (not step or rng.random() < noted_share)
                if noted_share and self._has_state:  # its memory must see every step
                    lesson, later = self._ask(now, earlier, dones)
                    state = later if flat else state
                    lessons += [lesson.take(is_playing)] if is_noted else []
                elif is_noted:
                    lessons.append(self._ask(now.take(is_playing))[0])
                if noted_share:
                    recent.append(_mapped(np.copy, now))
                seen, rewards, dones, infos = env.step(actions)
                scores, lengths, step = (
                    scores + rewards * is_playing,
                    lengths + is_playing,
                    step + 1,
                )
                self._on_steps(int(is_playing.sum()))
                if flat is None:
                    paid.append(rewards[is_playing])
                    self._has_state = state is not None
                elif noted_share and not self._has_state and n_setbacks < _MOST_SETBACKS:
                    hurt = np.flatnonzero(is_playing & self._is_setback(rewards, dones, infos))
                    setbacks += [each.take(hurt) for each in recent] if len(hurt) else []
                    n_setbacks += len(hurt)
                for index in np.flatnonzero(dones & is_playing):
                    if "episode" in infos[index]:
                        scores[index], is_playing[index] = infos[index]["episode"]["r"], False
        self.n_steps += int(lengths.sum())
        if paid:
            self._low_reward = float(np.quantile(np.concatenate(paid), _RARE))
        asked = [self._ask(_mapped(_joined, *setbacks))[0]] if setbacks else []
        return Round(scores[: len(entries)], lengths[: len(entries)], lessons, asked)

    def _is_setback(self, rewards: np.ndarray, dones: np.ndarray, infos: Any) -> np.ndarray:
        """A reward that is rare for the teacher, a lost life, or an end before the time limit."""
        is_hurt = (rewards < self._low_reward) | [LIFE_LOST in info for info in infos]
        for index in np.flatnonzero(dones):
            is_hurt[index] |= not infos[index].get("TimeLimit.truncated")
        return np.asarray(is_hurt)

    def _predict(self, now: _Moment, state: Any, starts: Any, is_greedy: bool) -> tuple[Any, Any]:
        legal = {} if now.masks is None else {"action_masks": now.masks}
        return self.teacher.predict(now.seen, state, starts, is_greedy, **legal)

    def _ask(self, now: _Moment, state: Any = None, starts: Any = None) -> tuple[Lessons, Any]:
        head, n_rows = self.student.head, len(now.x)
        policy = self.teacher.policy
        is_greedy = getattr(policy, "always_greedy", False) or hasattr(policy, "lstm_actor")
        chances, numbers = np.zeros((n_rows, head.n_logits)), np.zeros((n_rows, 0))
        if head.n_means or is_greedy:
            actions, state = self._predict(now, state, starts, is_greedy=True)
            choices, numbers = np.hsplit(head.from_env(actions), [head.n_choices])
            np.put_along_axis(chances, choices.astype(int) + head.bounds[:-1], 1, axis=1)
        if head.n_logits and not is_greedy:
            chances = self.teacher.action_probabilities(now.seen, now.masks)
        gaps = gaps_of(chances, head.bounds)
        is_legal = np.ones(gaps.shape, bool) if now.masks is None else now.masks
        return Lessons(now.x, gaps, is_legal, numbers), state


def _mapped(function: Callable[..., np.ndarray], *moments: _Moment) -> _Moment:
    def apply(*columns: Any) -> Any:
        if isinstance(columns[0], dict):
            return {key: function(*(each[key] for each in columns)) for key in columns[0]}
        return None if columns[0] is None else function(*columns)

    return _Moment(*map(apply, *moments, strict=True))


def _joined(*columns: np.ndarray) -> np.ndarray:
    return np.concatenate(columns)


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
