"""Bringing a new env to where another one was: the same reset, and then the same actions."""

from typing import Any

import gymnasium
import numpy as np

from zoo.spaces import one_per_env, parts_of, split

MAX_STEPS = 200_000  # a longer episode cannot be restored


class EpisodeLog:
    """How an env's current episode began, and what was played since. Make it before the reset."""

    __slots__ = ("_space", "actions", "generator", "seed")

    def __init__(self, env: gymnasium.Env[Any, Any], seed: int | None) -> None:
        self._space, self.seed, self.actions = env.action_space, seed, list[Any]()
        self.generator = _generator_state(env.unwrapped.np_random) if seed is None else None

    def state_dict(self) -> dict[str, Any] | None:
        if len(self.actions) >= MAX_STEPS:
            return None
        actions: Any = np.array(self.actions)
        if None not in (keys := parts_of(self._space)):
            steps = [split(action, keys) for action in self.actions]
            actions = {key: np.array([step[key] for step in steps]) for key in keys}
        return {"seed": self.seed, "generator": self.generator, "actions": actions}


def replay(env: gymnasium.Env[Any, Any], state: dict[str, Any]) -> tuple[EpisodeLog, Any]:
    """Play a logged episode again. Returns the log to go on with, and the last observation."""
    if state["seed"] is None:
        _set_generator(env.unwrapped, state["generator"])
    log, actions = EpisodeLog(env, state["seed"]), state["actions"]
    observation, _ = env.reset(seed=state["seed"])
    if isinstance(actions, dict):
        actions = one_per_env(env.action_space, actions)
    log.actions = list(actions[:MAX_STEPS])
    for action in log.actions:
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:  # a lost life, or an env that did not repeat itself
            info.pop("episode", None)
            observation, _ = env.reset()
    return log, observation


def _generator_state(generator: Any) -> Any:
    """None for a generator that is not NumPy's."""
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state if isinstance(generator, np.random.Generator) else None


def _set_generator(env: Any, state: dict[str, Any] | None) -> None:
    if state is None:
        return
    if "has_gauss" in state:
        env.np_random = np.random.RandomState()
        env.np_random.set_state(state)
        return
    kinds = np.random.BitGenerator.__subclasses__()
    kind: Any = {each.__name__: each for each in kinds}[state["bit_generator"]]
    if not isinstance(getattr(env.np_random, "bit_generator", None), kind):
        env.np_random = np.random.Generator(kind())
    env.np_random.bit_generator.state = state
