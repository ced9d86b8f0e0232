"""A group of envs that one process steps in turn, and the worker that runs one remotely."""

import multiprocessing
import os
import random
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from zoo.envs.episode_log import MAX_STEPS, EpisodeLog, replay

EnvFactory = Callable[[], gymnasium.Env[Any, Any]]
_CLOSE_TIMEOUT = 2.0
_POLLING_SECONDS = 0.002


class WorkerError(RuntimeError):
    """An env raised in a worker process, or the process died."""


class Shard:
    """Envs in this process. Commands run on `receive`, so that remote shards start first."""

    def __init__(self, make_env: EnvFactory, size: int) -> None:
        self.envs = [make_env() for _ in range(size)]
        self._space = self.envs[0].observation_space
        self._parked: dict[int, Any] = {}  # what each parked env returns in place of a step
        self._logs: list[EpisodeLog] = []

    def send(self, command: str, *args: Any) -> None:
        self._pending = (command, args)

    def receive(self) -> Any:
        command, args = self._pending
        return getattr(self, command)(*args)

    def reset(self, seeds: Sequence[int | None], options: Sequence[dict[str, Any]]) -> Any:
        self._parked.clear()
        self._logs = [EpisodeLog(env, seed) for env, seed in zip(self.envs, seeds, strict=True)]
        results = [
            env.reset(seed=seed, options=option or None)
            for env, seed, option in zip(self.envs, seeds, options, strict=True)
        ]
        return _stack([result[0] for result in results], self._space), [r[1] for r in results]

    def step(self, actions: np.ndarray, park_finished: bool) -> Any:
        """Observations, rewards, dones, infos, and the reset infos by position."""
        observations, rewards, dones, infos, reset_infos = [], [], [], [], {}
        kept = np.array(actions)  # an env may change its action in place
        for index, (env, log) in enumerate(zip(self.envs, self._logs, strict=True)):
            if len(log.actions) < MAX_STEPS:
                log.actions.append(kept[index])
            outcome = self._parked.get(index) or env.step(actions[index])
            observation, reward, terminated, truncated, info = outcome
            # The env may hand out the same dict again, so it must keep no key of this step's.
            own_info, info = info, {**info, "TimeLimit.truncated": truncated and not terminated}
            if terminated or truncated:
                own_info.pop("episode", None)
                info["terminal_observation"] = _own_copy(observation, self._space)
                if park_finished and "episode" in info:
                    self._parked[index] = (observation, 0.0, False, False, {})
                else:
                    if "episode" in info:  # and not only a lost life
                        self._logs[index] = EpisodeLog(env, None)
                    observation, reset_infos[index] = env.reset()
            observations.append(observation)
            rewards.append(float(reward))
            dones.append(bool(terminated or truncated))
            infos.append(info)
        return _stack(observations, self._space), rewards, dones, infos, reset_infos

    def episode_states(self) -> list[dict[str, Any] | None]:
        return [log.state_dict() for log in self._logs]

    def replay_episodes(self, states: Sequence[dict[str, Any]]) -> Any:
        replayed = [replay(env, state) for env, state in zip(self.envs, states, strict=True)]
        self._logs = [log for log, _ in replayed]
        return _stack([observation for _, observation in replayed], self._space)

    def apply(self, function: Callable[..., Any], indices: Sequence[int], *args: Any) -> list[Any]:
        return [function(self.envs[index], *args) for index in indices]

    def close(self) -> None:
        for env in self.envs:
            env.close()


class RemoteShard:
    """A `Shard` in a worker process, which ends when its pipe closes or its parent dies."""

    def __init__(self, make_env: EnvFactory, size: int) -> None:
        # A forked worker shares the parent's memory and its registered ids, and starts at once.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._pipe, worker_end = context.Pipe()
        arguments = (worker_end, self._pipe, CloudpickleWrapper(make_env), size)
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        worker_end.close()
        # At exit multiprocessing would send SIGTERM, which workers ignore, and then wait for ever.
        self.close = Finalize(self, _stop, (self._pipe, self._process), exitpriority=1)

    def send(self, command: str, *args: Any) -> None:
        try:
            self._pipe.send((command, args))
        except OSError:
            self.receive()  # raises with the reason

    def receive(self) -> Any:
        try:
            failure, result = _receive(self._pipe)
        except (EOFError, OSError):
            self._process.join(_CLOSE_TIMEOUT)
            raise WorkerError(f"an env worker died (exit code {self._process.exitcode})") from None
        if failure:
            raise failure(result)
        return result


def _receive(pipe: Connection) -> Any:
    """Poll briefly before sleeping: waking a sleeping core can take a tenth of a step."""
    if sys.platform == "linux":
        poller, deadline = select.poll(), time.perf_counter() + _POLLING_SECONDS
        poller.register(pipe, select.POLLIN)
        while not poller.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()
    return pipe.recv()


def _stop(pipe: Connection, process: BaseProcess) -> None:
    with suppress(OSError):
        pipe.send(("close", ()))
    process.join(_CLOSE_TIMEOUT)
    process.kill()
    process.join()
    pipe.close()


def _serve(
    pipe: Connection, parent_end: Connection, factory: CloudpickleWrapper, size: int
) -> None:
    parent_end.close()
    # Ctrl-C reaches the whole process group, and the parent still needs us while it stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    shard = None
    _seed_global_generators(None)
    try:
        while (message := _receive(pipe))[0] != "close":
            if message[0] == "reset" and (first_seed := message[1][0][0]) is not None:
                _seed_global_generators(first_seed % 2**32)
            try:
                shard = shard or Shard(factory.var, size)
                pipe.send((None, getattr(shard, message[0])(*message[1])))
            except Exception as error:
                # `VecEnv.has_attr` relies on seeing an AttributeError.
                is_lookup = message[0] == "apply" and isinstance(error, AttributeError)
                pipe.send((AttributeError if is_lookup else WorkerError, traceback.format_exc()))
    except (EOFError, OSError):
        pass  # the parent is gone
    if shard:
        shard.close()


def _seed_global_generators(seed: int | None) -> None:
    """Some envs draw from these, and forked workers would all draw the same numbers."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def _stack(observations: Sequence[Any], space: gymnasium.Space[Any]) -> Any:
    if isinstance(space, gymnasium.spaces.Dict):
        return {key: _stack([each[key] for each in observations], space[key]) for key in space}
    return np.array(observations, space.dtype).reshape(len(observations), *space.shape or ())


def _own_copy(observation: Any, space: gymnasium.Space[Any]) -> Any:
    """An env may overwrite its observation buffer when it resets."""
    if isinstance(space, gymnasium.spaces.Dict):
        return {key: _own_copy(observation[key], space[key]) for key in space}
    return _stack([observation], space)[0]
