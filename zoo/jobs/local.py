"""Workers that are processes on this machine."""

import multiprocessing
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch
from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from zoo.jobs.job import Job, Outcome, Report, run_job
from zoo.kernels import get_num_threads

_SECONDS_TO_STOP = 3.0


class LocalPool:
    """Each worker has an equal share of the threads, and serves job after job."""

    def __init__(self, n_jobs: int) -> None:
        self.capacity, self._n_threads = n_jobs, max(1, get_num_threads() // n_jobs)
        self._workers: dict[Connection, BaseProcess] = {}
        self._busy: dict[int, Connection] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix="zoo-")  # a dead worker cannot tidy up

    def submit(self, key: int, job: Job) -> None:
        idle = [pipe for pipe in self._workers if pipe not in self._busy.values()]
        self._busy[key] = idle[0] if idle else self._start_worker()
        self.answer(key, CloudpickleWrapper(job))

    def answer(self, key: int, message: Any) -> None:
        with suppress(OSError):  # `next_events` finds that the worker died
            self._busy[key].send(message)

    def next_events(self) -> list[tuple[int, Report | Outcome]]:
        ready, events = wait(list(self._busy.values())), []
        for key, pipe in list(self._busy.items()):
            if pipe in ready:
                try:
                    event = pipe.recv()
                except (EOFError, OSError):
                    event = Outcome("lost")
                    self._stop([pipe])
                if isinstance(event, Outcome):
                    del self._busy[key]
                events.append((key, event))
        return events

    def close(self) -> None:
        self._stop(list(self._workers))
        self._scratch.cleanup()

    def _start_worker(self) -> Connection:
        # A forked worker starts at once and knows the ids registered here, but cannot use CUDA
        # once its parent has.
        can_fork = sys.platform == "linux" and not torch.cuda.is_initialized()
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        pipe, worker_end = context.Pipe()
        inherited = [pipe, *self._workers] if can_fork else []
        arguments = (worker_end, inherited, self._n_threads, self._scratch.name)
        process = context.Process(target=_serve, args=arguments)
        process.start()
        worker_end.close()
        self._workers[pipe] = process
        return pipe

    def _stop(self, pipes: list[Connection]) -> None:
        for pipe in pipes:
            pipe.close()
        for process in map(self._workers.pop, pipes):
            process.join(_SECONDS_TO_STOP)
            process.kill()
            process.join()


def _serve(pipe: Connection, drivers_ends: list[Connection], n_threads: int, scratch: str) -> None:
    """Ends when the driver closes the pipe or dies, at the running job's next report."""
    for end in drivers_ends:
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = scratch

    def goes_on(report: Report) -> bool:
        pipe.send(report)
        return bool(pipe.recv())

    # OpenMP's threads do not survive a fork. A new thread gets new ones; the old one would hang.
    with ThreadPoolExecutor(1) as thread, suppress(EOFError, OSError):
        while True:
            pipe.send(thread.submit(run_job, pipe.recv().var, n_threads, goes_on).result())
