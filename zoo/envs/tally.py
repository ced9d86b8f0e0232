"""Counting an episode's raw score, beneath every wrapper that could change or end it."""

import math
import time
from typing import Any, SupportsFloat

import gymnasium

from zoo.errors import ZooError

CAPPED = "step_capped"  # in an episode's last info: a limit that is no part of the task ended it


class Tally(gymnasium.Wrapper[Any, Any, Any, Any]):
    """SB3's `Monitor` in effect, but it rounds nothing, and a worker needs no torch for it.

    :param step_cap: Cut episodes at this length.
    :param has_lives: Wrappers above end an episode at each lost life, and the game goes on.
    :param caps_itself: The env's own truncation is a safety limit too.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        info_keywords: tuple[str, ...] = (),
        step_cap: float = math.inf,
        has_lives: bool = False,
        caps_itself: bool = False,
    ) -> None:
        super().__init__(env)
        self._keywords, self._step_cap = info_keywords, step_cap
        self._has_lives, self._caps_itself = has_lives, caps_itself
        self._started, self._finished = time.time(), list[tuple[float, int, float]]()
        self._begin()

    def _begin(self) -> None:
        self._score, self._length, self._has_ended, self._is_capped = 0.0, 0, False, False
        self._info: dict[str, Any] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._begin()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, self._info = self.env.step(action)
        self._score += float(reward)
        self._length += 1
        if terminated or truncated:
            self._has_ended, self._is_capped = True, self._caps_itself and not terminated
        elif self._length >= self._step_cap:
            truncated = self._is_capped = True
        return observation, reward, terminated, truncated, self._info

    def report(self, info: dict[str, Any], truncated: bool) -> None:
        """Call when the outermost wrapper ends an episode. Adds `episode` if the game is over."""
        info.pop("episode", None)  # a wrapper's own count is of the rewards that it saw
        if self._has_lives and not (self._has_ended or truncated):
            return
        self._finished.append((self._score, self._length, round(time.time() - self._started, 6)))
        record: dict[str, Any] = dict(zip("rlt", self._finished[-1], strict=True))
        for key in self._keywords:
            if self._has_ended and key not in info and key not in self._info:
                raise ZooError(f"info_keywords names {key!r}, which the env's last info lacks")
            record[key] = info.get(key, self._info.get(key))
        info["episode"] = record
        if self._is_capped:
            info[CAPPED] = True

    # Callbacks written for SB3 ask for these.
    def get_episode_rewards(self) -> list[float]:
        return [each[0] for each in self._finished]

    def get_episode_lengths(self) -> list[int]:
        return [each[1] for each in self._finished]

    def get_episode_times(self) -> list[float]:
        return [each[2] for each in self._finished]

    def get_total_steps(self) -> int:
        return sum(self.get_episode_lengths()) + self._length


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outermost in, and then the env itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]
