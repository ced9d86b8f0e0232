"""A shard of envs in a worker process."""

import os
import pickle
import random
import select
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from zoo.envs.shard import EnvFactory, Shard
from zoo.errors import ZooError
from zoo.workers import Worker, can_travel

_POLLING_SECONDS = 0.002


class WorkerError(RuntimeError):
    """An env raised in a worker process, or the process died."""


class RemoteShard:
    """Takes `Shard`'s commands. The first must be `build`."""

    def __init__(self, make_env: EnvFactory) -> None:
        if not can_travel(make_env):
            raise ZooError("this env's settings cannot be sent to a worker; use --vec-env dummy")
        self._worker = Worker(_serve)
        self.close = self._worker.close

    def send(self, command: str, *args: Any) -> None:
        send = self._worker.send if command == "step" else self._worker.send_by_value
        try:
            send((command, args))
        except OSError:
            self.receive()  # raises with the reason

    def receive(self) -> Any:
        try:
            failure, result = _receive(self._worker.pipe)
        except EOFError, OSError:
            code = self._worker.exit_code()
            raise WorkerError(f"an env worker died (exit code {code})") from None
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


def _serve(pipe: Connection) -> None:
    shard = None
    try:
        while True:
            command, args = _receive(pipe)
            if command == "reset" and (first_seed := args[0][0]) is not None:
                random.seed(first_seed)  # some envs draw from the global generators
                np.random.seed(first_seed % 2**32)  # noqa: NPY002
            try:
                if command == "build":
                    shard, result = Shard(*args), None
                else:
                    result = getattr(shard, command)(*args)
                _reply(pipe, result)
            except ZooError as error:
                pipe.send((type(error), str(error)))
            except Exception as error:
                # `VecEnv.has_attr` relies on seeing an AttributeError.
                is_lookup = command == "apply" and isinstance(error, AttributeError)
                pipe.send((AttributeError if is_lookup else WorkerError, traceback.format_exc()))
    finally:
        if shard:
            shard.close()


def _reply(pipe: Connection, result: Any) -> None:
    """An info or an attribute may hold an object of a class that the user's script defined."""
    try:
        pipe.send((None, result))
    except pickle.PicklingError, AttributeError:
        pipe.send_bytes(cloudpickle.dumps((None, result)))
