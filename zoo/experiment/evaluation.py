"""Scores: whole, unclipped episodes, from seeds that training does not use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

from zoo.display import score_text
from zoo.envs.masks import MaskReader
from zoo.envs.tally import CAPPED
from zoo.policies.heads import Head
from zoo.spaces import Space

# Drawn training seeds are below 2**31. Picking the best model uses the first range, so that
# reported scores, from the second, are not biased by the pick.
SELECTION_SEED = 4_000_000_000
_FRESH_SEED = 4_100_000_000
MOST_ENVS_IN_PLAY = 16


@dataclass(frozen=True)
class Episode:
    seed: int
    score: float
    length: int
    capped: bool  # it was cut by a safety limit that is not part of the task
    success: bool | None


@dataclass(frozen=True)
class Score:
    """A mean over episodes, with Student's 95% interval."""

    mean: float
    low: float
    high: float
    scores: list[float] = field(repr=False)

    @classmethod
    def of(cls, episodes: Iterable[Episode | float]) -> Self:
        from zoo.maths.statistics import mean_interval  # SciPy's statistics are slow to import

        scores = [each.score if isinstance(each, Episode) else each for each in episodes]
        return cls(float(np.mean(scores)), *mean_interval(scores), scores)

    @property
    def n_episodes(self) -> int:
        return len(self.scores)

    def __str__(self) -> str:
        mean, low, high = (score_text(each) for each in (self.mean, self.low, self.high))
        return f"{mean} (95% interval {low} to {high})"


class RandomPlay:
    """Stands in for a model, and draws each action evenly from the legal ones."""

    takes_masks = True

    def __init__(self, action_space: Space) -> None:
        self._head, self.policy, self.device = Head(action_space), self, torch.device("cpu")
        self.rng = np.random.default_rng()

    def predict(
        self, _: Any, state: Any, dones: np.ndarray, *args: Any, action_masks: Any = None
    ) -> Any:
        return self._head.random_actions(len(dones), self.rng, action_masks), state


def mean_score(episodes: Sequence[Episode]) -> float:
    return float(np.mean([episode.score for episode in episodes]))


def fresh_seed(seed: int) -> int:
    """The first episode seed of a reported evaluation."""
    return _FRESH_SEED + seed * 10_007 % 100_000_000


def play_episodes(
    model: Any,
    env: VecEnv,
    first_seed: int,
    deterministic: bool,
    n_episodes: int | None = None,
    on_step: Callable[[int], bool] = lambda steps: True,
    on_decision: Callable[[Any, np.ndarray], None] = lambda observations, actions: None,
) -> Iterator[Episode]:
    """Play episode k from `first_seed + k`, as many side by side as `env` has envs.

    Every episode that starts is played to its end, so short ones are not favoured.

    :param n_episodes: None goes on for as long as the caller asks for more.
    :param on_step: Gets the number of episodes that just advanced; False abandons the play.
    :param on_decision: Gets what the model saw, and what it chose.
    """
    read_masks, played = MaskReader(env) if model.takes_masks else lambda: None, 0
    while n_episodes is None or played < n_episodes:
        width = env.num_envs if n_episodes is None else min(env.num_envs, n_episodes - played)
        seed, finished = first_seed + played, dict[int, Episode]()
        env.seed(seed)
        observations, state, dones = env.reset(), None, np.ones(env.num_envs, bool)
        parking = getattr(env.unwrapped, "parking", nullcontext)
        with own_randomness(model, seed), parking(np.arange(env.num_envs) >= width):
            while len(finished) < width:
                legal = {} if (masks := read_masks()) is None else {"action_masks": masks}
                actions, state = model.predict(observations, state, dones, deterministic, **legal)
                on_decision(observations, actions)
                observations, _, dones, infos = env.step(actions)
                if not on_step(width - len(finished)):
                    return
                for index in np.flatnonzero(dones[:width]).tolist():
                    info = infos[index]
                    if index not in finished and "episode" in info:
                        finished[index] = Episode(
                            seed + index,
                            float(info["episode"]["r"]),
                            int(info["episode"]["l"]),
                            CAPPED in info,
                            None if info.get("is_success") is None else bool(info["is_success"]),
                        )
        yield from (finished[index] for index in range(width))
        played += width


@contextmanager
def own_randomness(model: Any, seed: int) -> Iterator[None]:
    """Sampled play repeats under a seed, and leaves the generators of training as they were."""
    if hasattr(model.policy, "rng"):
        model.policy.rng = np.random.default_rng([seed, 1])
    numpy_state = np.random.get_state()  # noqa: NPY002  # SB3's DQN explores with it
    np.random.seed(seed % 2**32)  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
            torch.manual_seed(seed)
            yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
