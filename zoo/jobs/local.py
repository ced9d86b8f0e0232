"""Workers that are processes on this machine."""

import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from zoo.algos.registry import ALGORITHMS
from zoo.errors import ZooError
from zoo.jobs.job import Job, Outcome, Report, run_job
from zoo.kernels import get_num_threads
from zoo.workers import Worker, can_travel


class LocalPool:
    """Each worker has an equal share of the threads, and serves job after job.

    They all start at once, so that their imports overlap with each other and the driver's checks.
    """

    def __init__(self, n_jobs: int) -> None:
        self.capacity, self._n_threads = n_jobs, max(1, get_num_threads() // max(1, n_jobs))
        self._scratch = tempfile.TemporaryDirectory(prefix="zoo-")  # a dead worker cannot tidy up
        self._idle = [Worker(_serve) for _ in range(n_jobs)]
        self._busy: dict[int, Worker] = {}

    def submit(self, key: int, job: Job) -> None:
        order = (job, ALGORITHMS[job.algo], self._n_threads, self._scratch.name)
        if not can_travel(order):
            raise ZooError("the settings hold an object that cannot be sent to a worker process")
        self._busy[key] = self._idle.pop() if self._idle else Worker(_serve)
        with suppress(OSError):  # `next_events` finds that the worker died
            self._busy[key].send_by_value(order)

    def answer(self, key: int, message: Any) -> None:
        with suppress(OSError):
            self._busy[key].send(message)

    def next_events(self) -> list[tuple[int, Report | Outcome]]:
        ready, events = wait([worker.pipe for worker in self._busy.values()]), []
        for key, worker in list(self._busy.items()):
            if worker.pipe not in ready:
                continue
            try:
                event = worker.pipe.recv()
            except EOFError, OSError:
                event = Outcome("lost")
                self._busy.pop(key).close()
            else:
                if isinstance(event, Outcome):
                    self._idle.append(self._busy.pop(key))
            events.append((key, event))
        return events

    def close(self) -> None:
        workers = [*self._idle, *self._busy.values()]
        for worker in workers:  # so that they wind down side by side
            worker.pipe.close()
        for worker in workers:
            worker.close()
        self._scratch.cleanup()


def _serve(pipe: Connection) -> None:
    def goes_on(report: Report) -> bool:
        pipe.send(report)
        return bool(pipe.recv())

    while True:
        job, algorithm, n_threads, tempfile.tempdir = pipe.recv()
        ALGORITHMS[job.algo] = algorithm  # the driver's script may have registered it
        pipe.send(run_job(job, n_threads, goes_on))
