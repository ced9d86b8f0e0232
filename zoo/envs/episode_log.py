"""Bringing a new env to where another one was: the same reset, and then the same actions."""

from typing import Any

import gymnasium
import numpy as np

MAX_STEPS = 200_000  # a longer episode cannot be restored


class EpisodeLog:
    """How an env's current episode began, and what was played since. Make it before the reset."""

    __slots__ = ("actions", "generator", "seed")

    def __init__(self, env: gymnasium.Env[Any, Any], seed: int | None) -> None:
        self.seed, self.actions = seed, list[Any]()
        self.generator = env.unwrapped.np_random.bit_generator.state if seed is None else None

    def state_dict(self) -> dict[str, Any] | None:
        if len(self.actions) >= MAX_STEPS:
            return None
        return {"seed": self.seed, "generator": self.generator, "actions": np.array(self.actions)}


def replay(env: gymnasium.Env[Any, Any], state: dict[str, Any]) -> tuple[EpisodeLog, Any]:
    """Play a logged episode again. Returns the log to go on with, and the last observation."""
    if state["seed"] is None:
        env.unwrapped.np_random.bit_generator.state = state["generator"]
    log = EpisodeLog(env, state["seed"])
    observation, _ = env.reset(seed=state["seed"])
    log.actions = list(state["actions"][:MAX_STEPS])
    for action in log.actions:
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:  # a lost life, or an env that did not repeat itself
            info.pop("episode", None)
            observation, _ = env.reset()
    return log, observation
