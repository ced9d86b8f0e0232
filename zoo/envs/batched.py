"""A VecEnv that splits its envs over a few processes, the caller's own among them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from zoo.envs.finite import check_finite
from zoo.envs.shard import EnvFactory, RemoteShard, Shard


class BatchedVecEnv(VecEnv):
    """`n_envs` envs in `n_processes` processes. The results do not depend on how many.

    Each function in `episode_listeners` gets the Monitor record of every finished episode.
    While `park_finished` is set, an env whose episode ends costs nothing until the next `reset`.
    """

    def __init__(self, make_env: EnvFactory, n_envs: int, n_processes: int = 1) -> None:
        n_processes = min(n_processes, n_envs)
        sizes = [len(part) for part in np.array_split(range(n_envs), n_processes)][::-1]
        self._shards: list[Shard | RemoteShard] = []
        self._slices = [
            slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)
        ]
        self.episode_listeners: list[Callable[[dict[str, Any]], None]] = []
        self.park_finished = False
        self.observations: Any = None  # the latest, before any wrapper
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._shards += [RemoteShard(make_env, size) for size in sizes[1:]]
            self._send_all("apply", lambda _: (getattr, []))  # workers build theirs meanwhile
            local = Shard(make_env, sizes[0])
            self._receive_all()
            self._shards.insert(0, local)
            super().__init__(n_envs, local.envs[0].observation_space, local.envs[0].action_space)
            on_failure.pop_all()
        self.metadata = local.envs[0].metadata

    @property
    def n_processes(self) -> int:
        return len(self._shards)

    def reset(self) -> Any:
        self._send_all("reset", lambda envs: (self._seeds[envs], self._options[envs]))
        parts, infos = zip(*self._receive_all(), strict=True)
        self.reset_infos = [info for part in infos for info in part]
        self._reset_seeds()
        self._reset_options()
        self.observations = _join(parts)
        check_finite("observation", self.observations)
        return self.observations

    def step_async(self, actions: np.ndarray) -> None:
        self._send_all("step", lambda envs: (actions[envs], self.park_finished))

    def step_wait(self) -> Any:
        parts, rewards, dones, infos = [], [], [], []
        for envs, result in zip(self._slices, self._receive_all(), strict=True):
            parts.append(result[0])
            rewards += result[1]
            dones += result[2]
            infos += result[3]
            for index, reset_info in result[4].items():
                self.reset_infos[envs.start + index] = reset_info
        observations, reward_array = _join(parts), np.array(rewards, np.float32)
        check_finite("observation", observations)
        check_finite("reward", reward_array)
        self.observations = observations
        if any(dones):
            for episode in (info["episode"] for info in infos if "episode" in info):
                for listener in self.episode_listeners:
                    listener(episode)
        return observations, reward_array, np.array(dones), infos

    def episode_states(self) -> list[dict[str, Any] | None]:
        """What `replay_episodes` needs to bring new envs to where these are."""
        self._send_all("episode_states", lambda _: ())
        return [state for part in self._receive_all() for state in part]

    def replay_episodes(self, states: Sequence[dict[str, Any]]) -> None:
        self._send_all("replay_episodes", lambda envs: (states[envs],))
        self.observations = _join(self._receive_all())
        self._reset_seeds()

    def close(self) -> None:
        for shard in self._shards:
            shard.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.env_method("render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._apply(indices, _get_attribute, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._apply(indices, setattr, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return self._apply(indices, _call_method, method_name, args, kwargs)

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        return self._apply(indices, is_wrapped, wrapper_class)

    def _apply(self, indices: VecEnvIndices, function: Callable[..., Any], *args: Any) -> list[Any]:
        results = []
        for index in self._get_indices(indices):
            for shard, envs in zip(self._shards, self._slices, strict=True):
                if envs.start <= range(self.num_envs)[index] < envs.stop:
                    shard.send("apply", function, [index % self.num_envs - envs.start], *args)
                    results += shard.receive()
        return results

    def _send_all(self, command: str, arguments: Callable[[slice], tuple[Any, ...]]) -> None:
        for shard, envs in zip(self._shards, self._slices, strict=False):
            shard.send(command, *arguments(envs))

    def _receive_all(self) -> list[Any]:
        return [shard.receive() for shard in self._shards]


def _join(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], dict):
        return {key: _join([part[key] for part in parts]) for key in parts[0]}
    return np.concatenate(parts)


def _get_attribute(env: gymnasium.Env[Any, Any], name: str) -> Any:
    return env.get_wrapper_attr(name)


def _call_method(env: gymnasium.Env[Any, Any], name: str, args: Any, kwargs: Any) -> Any:
    return env.get_wrapper_attr(name)(*args, **kwargs)
