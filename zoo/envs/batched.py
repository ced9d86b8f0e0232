"""A VecEnv that splits its envs over a few processes, the caller's own among them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from operator import methodcaller
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from zoo.envs.finite import check_finite
from zoo.envs.recipe import EnvRecipe
from zoo.envs.remote import RemoteShard
from zoo.envs.shard import EnvFactory, Seen, Shard, mask_method
from zoo.envs.tally import Tally, layers_of


class BatchedVecEnv(VecEnv):
    """`n_envs` envs in `n_processes` processes. The results do not depend on how many.

    Each function in `episode_listeners` gets the Monitor record of every finished episode.
    Action masks come back with each step, so asking for them costs no call to a worker.
    """

    def __init__(self, make_env: EnvFactory, n_envs: int, n_processes: int = 1) -> None:
        n_processes = min(n_processes, n_envs)
        sizes = [len(part) for part in np.array_split(range(n_envs), n_processes)][::-1]
        self._shards: list[Shard | RemoteShard] = []
        self._slices = [
            slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)
        ]
        self.episode_listeners: list[Callable[[dict[str, Any]], None]] = []
        self._is_parking = False
        self.recipe: EnvRecipe | None = None  # if `make_env` built it
        self.observations: Any = None  # the latest, before any wrapper
        self._masks: np.ndarray | None = None
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for _ in sizes[1:]:
                self._shards.append(RemoteShard(make_env))
            for shard, size in zip(self._shards, sizes[1:], strict=True):
                shard.send("build", make_env, size)
            local = Shard(make_env, sizes[0])
            self._receive_all()
            self._shards.insert(0, local)
            super().__init__(n_envs, local.envs[0].observation_space, local.envs[0].action_space)
            on_failure.pop_all()
        self.has_masks, self.metadata = bool(mask_method(local.envs[0])), local.envs[0].metadata

    @property
    def n_processes(self) -> int:
        return len(self._shards)

    def reset(self) -> Any:
        self._send_all("reset", lambda envs: (self._seeds[envs], self._options[envs]))
        self._reset_seeds()
        self._reset_options()
        return self._take_in(self._receive_all())

    def step_async(self, actions: np.ndarray) -> None:
        self._send_all("step", lambda envs: (actions[envs], self._is_parking))

    def step_wait(self) -> Any:
        seen, rewards, dones, infos = [], [], [], []
        for result in self._receive_all():
            seen.append(result[0])
            rewards += result[1]
            dones += result[2]
            infos += result[3]
        observations, reward_array = self._take_in(seen), np.array(rewards)
        check_finite("reward", reward_array)
        if any(dones):
            for done, info in zip(dones, infos, strict=True):
                for listener in self.episode_listeners if done and "episode" in info else ():
                    listener(info["episode"])
        return observations, reward_array, np.array(dones), infos

    @contextmanager
    def parking(self, is_idle: np.ndarray) -> Iterator[None]:
        """The idle envs, and any whose episode ends, cost nothing until the next `reset`."""
        if is_idle.any():
            self._send_all("park", lambda envs: (np.flatnonzero(is_idle[envs]).tolist(),))
            self._receive_all()
        self._is_parking = True
        try:
            yield
        finally:
            self._is_parking = False

    def episode_states(self) -> list[dict[str, Any] | None]:
        """What `replay_episodes` needs to bring new envs to where these are."""
        self._send_all("episode_states", lambda _: ())
        return [state for part in self._receive_all() for state in part]

    def replay_episodes(self, states: Sequence[dict[str, Any]]) -> list[str]:
        """Returns the names of the envs' attributes that are not as they were."""
        self._send_all("replay_episodes", lambda envs: (states[envs],))
        seen, differing = zip(*self._receive_all(), strict=True)
        self._take_in(seen)
        self._reset_seeds()
        return sorted({name for names in differing for name in names})

    def close(self) -> None:
        for shard in self._shards:
            shard.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self._apply(None, methodcaller("render"))

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == "action_masks":
            return self.has_masks
        return all(self._apply(None, methodcaller("has_wrapper_attr", attr_name)))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._apply(indices, methodcaller("get_wrapper_attr", attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._masks = None
        self._apply(indices, setattr, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        if method_name == "action_masks" and self._masks is not None and indices is None:
            return self._masks
        self._masks = None  # the method may change them
        # A lambda travels by value, so a worker need not import this module, and torch with it.
        return self._apply(indices, lambda env: env.get_wrapper_attr(method_name)(*args, **kwargs))

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        kind = Tally if wrapper_class is Monitor else wrapper_class
        layers = layers_of(self._shards[0].envs[0])  # type: ignore[union-attr]
        is_wrapped = any(isinstance(layer, (kind, wrapper_class)) for layer in layers)
        return [is_wrapped for _ in self._get_indices(indices)]

    def _take_in(self, parts: Sequence[Seen]) -> Any:
        for envs, part in zip(self._slices, parts, strict=True):
            for index, info in part.reset_infos.items():
                self.reset_infos[envs.start + index] = info
        observations = _join([part.observations for part in parts])
        check_finite("observation", observations)
        self.observations = observations
        self._masks = _join([part.masks for part in parts]) if self.has_masks else None
        return observations

    def _apply(self, indices: VecEnvIndices, function: Callable[..., Any], *args: Any) -> list[Any]:
        results = []
        for index in self._get_indices(indices):
            for shard, envs in zip(self._shards, self._slices, strict=True):
                if envs.start <= range(self.num_envs)[index] < envs.stop:
                    shard.send("apply", function, [index % self.num_envs - envs.start], *args)
                    results += shard.receive()
        return results

    def _send_all(self, command: str, arguments: Callable[[slice], tuple[Any, ...]]) -> None:
        for shard, envs in zip(self._shards, self._slices, strict=True):
            shard.send(command, *arguments(envs))

    def _receive_all(self) -> list[Any]:
        return [shard.receive() for shard in self._shards]


def _join(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], dict):
        return {key: _join([part[key] for part in parts]) for key in parts[0]}
    return np.concatenate(parts)
