"""Worker processes that start the same way on every system.

A fork is unsafe once a process has threads or has asked about CUDA. `multiprocessing`'s other ways
run the user's script again, which breaks one with no `__main__` guard, and cannot see what a
notebook defined. So a worker is a fresh interpreter, and its work travels by cloudpickle.
"""

import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium

_SECONDS_TO_STOP = 2.0
_START = "from zoo.workers import _serve; _serve()"


class Worker:
    """Calls `function(pipe)` in a new process, which ends with that pipe or with this process.

    It has this process's import path and registered envs.
    """

    def __init__(self, function: Callable[[Connection], None]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.fspath, sys.path))},
                pass_fds=() if sys.platform == "win32" else (theirs.fileno(),),
            )
            if sys.platform == "win32":
                end = theirs.share(self._process.pid)
            else:
                end = theirs.fileno()
        ours.setblocking(True)  # whatever `socket.setdefaulttimeout` says
        self.pipe: Connection = Connection(ours.detach())
        self.close = weakref.finalize(self, _stop, self.pipe, self._process)
        assert self._process.stdin
        pickle.dump((end, _packed_registry(), pickle.dumps(function)), self._process.stdin)
        self._process.stdin.flush()

    def send(self, message: Any) -> None:
        """Quick, for plain data."""
        self.pipe.send(message)

    def send_by_value(self, message: Any) -> None:
        """For what may hold lambdas, or classes of the user's script."""
        self.pipe.send_bytes(cloudpickle.dumps(message))

    def exit_code(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(_SECONDS_TO_STOP)
        return None


def can_travel(value: Any) -> bool:
    """Whether a worker could be given `value`. An open file or a lock cannot be copied."""
    with suppress(Exception):  # what pickling raises depends on the object
        return bool(cloudpickle.dumps(value))
    return False


def _packed_registry() -> bytes:
    """Small enough for a pipe's buffer, so that the caller need not wait for the worker."""
    pickled = {}
    for env_id, spec in gymnasium.registry.items():
        with suppress(Exception):  # only a worker that needs this env will miss it
            pickled[env_id] = cloudpickle.dumps(spec)
    return zlib.compress(pickle.dumps(pickled))


def _stop(pipe: Connection, process: subprocess.Popen[bytes]) -> None:
    pipe.close()
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=_SECONDS_TO_STOP)
    process.kill()
    process.wait()


def _serve() -> None:
    # Ctrl-C reaches the whole process group, and the parent still needs us while it stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    warnings.filterwarnings("ignore", ".*Overriding environment")
    with suppress(EOFError, OSError):  # the parent is done with us, or gone
        end, registry, function = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_the_parent, daemon=True).start()
        with imports_kept_from_the_collector():
            for env_id, pickled in pickle.loads(zlib.decompress(registry)).items():
                with suppress(Exception):
                    gymnasium.registry[env_id] = pickle.loads(pickled)
            function = pickle.loads(function)
        if sys.platform == "win32":
            end = socket.fromshare(end).detach()
        with Connection(end) as pipe:
            function(pipe)


@contextmanager
def imports_kept_from_the_collector() -> Iterator[None]:
    """Its visits to the libraries' objects would slow a process's start and exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _end_with_the_parent() -> None:
    """Its end of our stdin closes however it dies, even while an env of ours hangs."""
    os.read(0, 1)
    time.sleep(_SECONDS_TO_STOP)
    os._exit(1)
