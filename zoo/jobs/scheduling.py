"""Keeping a pool of workers busy, and what happens when one dies."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count
from typing import Any, Protocol

from zoo.display import Bar
from zoo.errors import JobError, ZooError
from zoo.jobs.job import Job, Outcome, Report
from zoo.jobs.local import LocalPool

MAX_ATTEMPTS = 3


class Pool(Protocol):
    capacity: int

    def submit(self, key: int, job: Job) -> None: ...
    def next_events(self) -> list[tuple[int, Report | Outcome]]: ...
    def answer(self, key: int, message: Any) -> None: ...
    def close(self) -> None: ...


@dataclass
class Task:
    """A job, and what the driver does about it. `on_outcome` returns a line to show."""

    name: str
    job: Job
    n_timesteps: int
    on_outcome: Callable[[Outcome], str]
    on_report: Callable[[Report], bool] = lambda report: True
    attempts: int = 0
    steps_done: int = 0


@contextmanager
def open_pool(n_jobs: int | None, ray_address: str | None, n_threads: int = 1) -> Iterator[Pool]:
    """Local processes share this one's threads. On Ray, each job gets `n_threads`."""
    pool: Pool
    if ray_address is None:
        pool = LocalPool(1 if n_jobs is None else n_jobs)
    elif find_spec("ray"):
        from zoo.jobs.ray_cluster import RayPool

        pool = RayPool(ray_address, n_jobs, n_threads)
    else:
        raise ZooError("--ray needs the extra: pip install 'forest-zoo[ray]'")
    try:
        yield pool
    finally:
        pool.close()


def run_tasks(pool: Pool, tasks: Iterator[Task], n_tasks: int, verbose: int) -> None:
    """Take a task whenever a worker is free. A job whose worker dies starts again.

    After a failure no new task starts, and it is raised once the running ones have ended.
    """
    running, keys, failures = dict[int, Task](), count(), list[str]()
    bar = Bar(
        total=n_tasks,
        bar_format="{l_bar}{bar}| {n:.1f}/{total} runs, {remaining} left",
        disable=None if verbose else True,
        file=sys.stdout,
        smoothing=0,
    )

    def start(task: Task) -> None:
        task.attempts += 1
        running[key := next(keys)] = task
        pool.submit(key, task.job)

    def advance(task: Task, steps: int) -> None:
        steps = min(steps, task.n_timesteps)
        bar.update(min((steps - task.steps_done) / task.n_timesteps, n_tasks - bar.n))
        task.steps_done = steps

    def end(task: Task, outcome: Outcome) -> str:
        if outcome.state == "lost":
            if task.attempts < MAX_ATTEMPTS:
                start(task)
                return "its worker died, so it starts again"
            outcome = Outcome("failed", f"its worker died {MAX_ATTEMPTS} times; out of memory?")
        if outcome.state == "failed":
            failures.append(f"{task.name} failed: {outcome.message}")
        advance(task, task.n_timesteps)
        return task.on_outcome(outcome)

    with bar:
        while True:
            while len(running) < pool.capacity and not failures and (task := next(tasks, None)):
                start(task)
            if not running:
                break
            for key, event in pool.next_events():
                if isinstance(event, Report):
                    pool.answer(key, running[key].on_report(event))
                    advance(running[key], event.steps)
                    continue
                line = f"{running[key].name}: {end(running.pop(key), event)}"
                if verbose:
                    Bar.write(line)
                    sys.stdout.flush()
    if failures:
        raise JobError(failures[0])
