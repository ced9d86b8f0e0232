"""Workers on a Ray cluster. Each node needs Forest Zoo and the user's packages installed."""

import asyncio
import logging
import socket
from typing import Any
from urllib.parse import urlsplit

import ray

from zoo.errors import ZooError
from zoo.jobs.job import Job, Outcome, Report, run_job

_SECONDS_TO_CONNECT = 3
_ON_THE_HEAD = {"node:__internal_head__": 0.001}


class _Relay:
    """Carries reports to the driver and answers back. On the head, it outlives any worker node."""

    def __init__(self) -> None:
        self._reports: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[bool]] = {}

    async def ask(self, key: int, report: Any) -> bool:
        self._answers[key] = asyncio.get_running_loop().create_future()
        self._reports.put_nowait((key, report))
        return await self._answers[key]

    async def next_report(self) -> tuple[int, Any]:
        return await self._reports.get()

    async def answer(self, key: int, goes_on: bool) -> None:
        self._answers.pop(key).set_result(goes_on)


def _run(job: Job, n_threads: int, relay: Any, key: int) -> Outcome:
    return run_job(job, n_threads, lambda report: bool(ray.get(relay.ask.remote(key, report))))


class RayPool:
    """Each job reserves `n_threads` CPUs, and a GPU if it uses CUDA. As many run as fit."""

    def __init__(self, address: str, n_jobs: int | None, n_threads: int) -> None:
        _connect(address)
        room = sum(
            int(node["Resources"].get("CPU", 0) // n_threads)
            for node in ray.nodes()
            if node["Alive"]
        )
        if not room and not n_jobs:
            self.close()
            raise ZooError(f"no node at {address} has {n_threads} CPUs; --n-jobs N waits for some")
        self.capacity, self._n_threads = n_jobs or room, n_threads
        remote: Any = ray.remote
        self._relay = remote(num_cpus=0, resources=_ON_THE_HEAD)(_Relay).remote()
        self._task = remote(num_cpus=n_threads, max_retries=0)(_run)
        self._report = self._relay.next_report.remote()
        self._running: dict[Any, int] = {}

    def submit(self, key: int, job: Job) -> None:
        n_gpus = int(str(job.options.get("device")).startswith("cuda"))
        if n_gpus > ray.cluster_resources().get("GPU", 0):
            raise ZooError("the jobs ask for CUDA, and the Ray cluster has no GPU")
        task = self._task.options(num_gpus=n_gpus)
        self._running[task.remote(job, self._n_threads, self._relay, key)] = key

    def answer(self, key: int, message: Any) -> None:
        self._relay.answer.remote(key, message)

    def next_events(self) -> list[tuple[int, Report | Outcome]]:
        [ready], _ = ray.wait([*self._running, self._report])
        try:
            if ready in self._running:
                return [(self._running.pop(ready), _outcome(ready))]
            self._report = self._relay.next_report.remote()
            key, report = ray.get(ready)
        except ray.exceptions.RayError as error:
            raise ZooError(
                f"the Ray cluster failed; is Forest Zoo on every node? {error}"
            ) from None
        return [(key, report)] if key in self._running.values() else []

    def close(self) -> None:
        ray.shutdown()


def _outcome(finished: Any) -> Outcome:
    errors = ray.exceptions
    try:
        return ray.get(finished)
    except (
        errors.WorkerCrashedError,
        errors.NodeDiedError,
        errors.ObjectLostError,
        errors.OutOfMemoryError,
    ):
        return Outcome("lost")


def _connect(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            where = urlsplit(address if "://" in address else f"//{address}")
            if not (where.hostname and where.port):
                raise ValueError("it should be HOST:PORT, ray://HOST:PORT or auto")
            with socket.create_connection(
                (where.hostname, where.port), _SECONDS_TO_CONNECT
            ) as link:
                _expect_http2(link)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise ZooError(f"cannot reach a Ray cluster at {address}: {error}") from None


def _expect_http2(link: socket.socket) -> None:
    """Ray speaks gRPC, so its first frame is HTTP/2's SETTINGS (RFC 9113, section 3.4)."""
    link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
    if link.recv(9)[3:4] not in (b"\4", b""):  # a server with TLS just hangs up
        raise ValueError("something else listens there")
