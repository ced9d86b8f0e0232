"""A group of envs that one process steps in turn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from zoo.envs import hidden_state
from zoo.envs.episode_log import MAX_STEPS, EpisodeLog, replay
from zoo.envs.tally import Tally, layers_of
from zoo.spaces import MaskLayout

EnvFactory = Callable[[], gymnasium.Env[Any, Any]]
TERMINAL_MASK = "terminal_action_mask"  # in the info of a time-out


class Seen(NamedTuple):
    """Where a shard's envs are now."""

    observations: Any
    masks: np.ndarray | None
    reset_infos: dict[int, dict[str, Any]]  # of those that just began an episode


def mask_method(env: gymnasium.Env[Any, Any]) -> Callable[[], Any] | None:
    """The outermost `action_masks`, if it is a method and the actions have choices."""
    layers = (layer for layer in layers_of(env) if hasattr(layer, "action_masks"))
    method = getattr(next(layers, None), "action_masks", None)
    return method if callable(method) and MaskLayout(env.action_space).width else None


class Shard:
    """Envs in this process. Commands run on `receive`, so that remote shards start first."""

    def __init__(self, make_env: EnvFactory, size: int) -> None:
        self.envs = [make_env() for _ in range(size)]
        self._space = self.envs[0].observation_space
        self._copy = _copier(self._space)  # envs may reuse a buffer, and even share one
        self._tallies = [
            next((layer for layer in layers_of(env) if isinstance(layer, Tally)), None)
            for env in self.envs
        ]
        self._mask_methods: list[Any] = [mask_method(env) for env in self.envs]
        self._layout = MaskLayout(self.envs[0].action_space) if self._mask_methods[0] else None
        self._parked: set[int] = set()
        self._logs: list[EpisodeLog] = []
        self._observations: list[Any] = [None] * size
        self._masks: list[Any] = [None] * size

    def send(self, command: str, *args: Any) -> None:
        self._pending = (command, args)

    def receive(self) -> Any:
        command, args = self._pending
        return getattr(self, command)(*args)

    def reset(self, seeds: Sequence[int | None], options: Sequence[dict[str, Any]]) -> Seen:
        self._parked.clear()
        self._logs = [EpisodeLog(env, seed) for env, seed in zip(self.envs, seeds, strict=True)]
        infos = {}
        for index, env in enumerate(self.envs):
            observation, infos[index] = env.reset(seed=seeds[index], options=options[index] or None)
            self._look(index, observation)
        return self._seen(infos)

    def step(self, actions: np.ndarray, park_finished: bool) -> tuple[Seen, Any, Any, Any]:
        """What is seen, and the rewards, dones and infos."""
        size, reset_infos = len(self.envs), dict[int, dict[str, Any]]()
        rewards, dones, infos = [0.0] * size, [False] * size, list[dict[str, Any]]()
        kept = np.array(actions)  # an env may change its action in place
        for index, (env, log) in enumerate(zip(self.envs, self._logs, strict=True)):
            if index in self._parked:
                infos.append({})
                continue
            if len(log.actions) < MAX_STEPS:
                log.actions.append(kept[index])
            observation, reward, terminated, truncated, info = env.step(actions[index])
            rewards[index] = float(reward)
            # The env may hand out the same dict again, so it must keep no key of this step's.
            infos.append({**info, "TimeLimit.truncated": truncated and not terminated})
            if terminated or truncated:
                dones[index] = True
                info.pop("episode", None)
                is_over = self._end_episode(index, observation, infos[-1], truncated)
                if is_over and park_finished:
                    self._parked.add(index)
                    continue
                if is_over:  # and not only a lost life
                    self._logs[index] = EpisodeLog(env, None)
                observation, reset_infos[index] = env.reset()
            self._look(index, observation)
        return self._seen(reset_infos), rewards, dones, infos

    def park(self, indices: list[int]) -> None:
        self._parked.update(indices)

    def episode_states(self) -> list[dict[str, Any] | None]:
        states = [log.state_dict() for log in self._logs]
        return [
            state and state | {"hidden": hidden_state.capture(env)}
            for env, state in zip(self.envs, states, strict=True)
        ]

    def replay_episodes(self, states: Sequence[dict[str, Any]]) -> tuple[Seen, list[str]]:
        """What is seen, and the names of the attributes that are not as they were."""
        self._logs, differing = [], []
        for index, (env, state) in enumerate(zip(self.envs, states, strict=True)):
            log, observation = replay(env, state)
            self._logs.append(log)
            differing += hidden_state.restore(env, state.get("hidden", []))
            self._look(index, observation)
        return self._seen({}), differing

    def apply(self, function: Callable[..., Any], indices: Sequence[int], *args: Any) -> list[Any]:
        return [function(self.envs[index], *args) for index in indices]

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _end_episode(
        self, index: int, observation: Any, info: dict[str, Any], truncated: bool
    ) -> bool:
        """Complete the last info. Returns whether the game is over."""
        info["terminal_observation"] = _row(_stack([self._copy(observation)], self._space))
        if self._layout and info["TimeLimit.truncated"]:
            info[TERMINAL_MASK] = self._layout.flat(self._mask_methods[index]())
        if tally := self._tallies[index]:
            tally.report(info, truncated)
        return "episode" in info

    def _look(self, index: int, observation: Any) -> None:
        self._observations[index] = self._copy(observation)
        if self._layout:
            self._masks[index] = self._layout.flat(self._mask_methods[index]())

    def _seen(self, reset_infos: dict[int, dict[str, Any]]) -> Seen:
        masks = np.array(self._masks) if self._layout else None
        return Seen(_stack(self._observations, self._space), masks, reset_infos)


def _copier(space: gymnasium.Space[Any]) -> Callable[[Any], Any]:
    if not isinstance(space, gymnasium.spaces.Dict):
        return partial(np.array, dtype=space.dtype)
    dtypes = [(key, part.dtype) for key, part in space.items()]
    return lambda observation: [np.array(observation[key], dtype) for key, dtype in dtypes]


def _stack(copies: Sequence[Any], space: gymnasium.Space[Any]) -> Any:
    if isinstance(space, gymnasium.spaces.Dict):
        by_key = zip(space, zip(*copies, strict=True), strict=True)
        return {key: _stack(parts, space[key]) for key, parts in by_key}
    return np.array(copies).reshape(len(copies), *space.shape or ())


def _row(batch: Any) -> Any:
    return {key: part[0] for key, part in batch.items()} if isinstance(batch, dict) else batch[0]
