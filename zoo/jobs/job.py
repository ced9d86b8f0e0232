"""One run as plain data, and carrying it out in a worker that shares no disk with its driver."""

import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from stable_baselines3.common.callbacks import BaseCallback

from zoo.config.resolving import RunConfig, config_from_entry
from zoo.envs.recipe import import_packages
from zoo.errors import NonFiniteError, ZooError
from zoo.experiment.agents import load_agent
from zoo.experiment.evaluation import MOST_ENVS_IN_PLAY, Episode, mean_score
from zoo.experiment.threads import use_threads
from zoo.experiment.training import TrainingOptions, train
from zoo.storage.atomic import atomic_write

_SECONDS_BETWEEN_REPORTS = 1.0


@dataclass(frozen=True)
class Job:
    algo: str
    env_id: str
    entry: dict[str, Any]
    seed: int
    packages: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)  # fields of `TrainingOptions`
    n_fresh_episodes: int = 0  # played by the final model
    returns_files: bool = False

    @classmethod
    def of(cls, config: RunConfig, **fields: Any) -> Job:
        same = cls(config.algo, config.recipe.env_id, config.entry, config.seed, config.packages)
        return replace(same, **fields)


class Report(NamedTuple):
    steps: int
    score: float | None = None  # of an evaluation; None only tells of progress


@dataclass(frozen=True)
class Outcome:
    """`stopped` was the driver's wish. `lost` means that the worker died or was told to quit."""

    state: Literal["finished", "stopped", "diverged", "failed", "lost"]
    message: str = ""
    fresh_episodes: list[Episode] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)

    def write_files(self, folder: Path) -> None:
        for name, content in self.files.items():
            with atomic_write(folder / name) as file:
                file.write(content)


class _Stopped(Exception):  # noqa: N818  # control flow, not an error
    pass


class _Reporter(BaseCallback):
    def __init__(self, goes_on: Callable[[Report], bool]) -> None:
        super().__init__()
        self._goes_on, self._reported_at = goes_on, time.monotonic()

    def _on_step(self) -> bool:
        if time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self.report(self.num_timesteps, [])
        return True

    def report(self, steps: int, episodes: list[Episode]) -> None:
        if not self._goes_on(Report(steps, mean_score(episodes) if episodes else None)):
            raise _Stopped
        self._reported_at = time.monotonic()


def run_job(job: Job, n_threads: int, goes_on: Callable[[Report], bool]) -> Outcome:
    """Train in a temporary folder. `goes_on` asks the driver about each report."""
    try:
        with tempfile.TemporaryDirectory(prefix="zoo-job-") as folder:
            use_threads(n_threads)
            return _train(job, folder, _Reporter(goes_on))
    except _Stopped:
        return Outcome("stopped")
    except NonFiniteError as error:
        return Outcome("diverged", str(error))
    except (ZooError, OSError) as error:
        return Outcome("failed", str(error))
    except Exception:
        return Outcome("failed", traceback.format_exc())


def _train(job: Job, folder: str, reporter: _Reporter) -> Outcome:
    import_packages(job.packages)
    config = config_from_entry(job.algo, job.env_id, job.entry, job.seed, job.packages)
    options = TrainingOptions(
        log_folder=folder, verbose=0, resumable=False, on_evaluation=reporter.report, **job.options
    )
    result = train(config, options, [reporter])
    if result.stopped_by:
        return Outcome("lost")
    episodes = []
    if job.n_fresh_episodes:
        n_envs = min(job.n_fresh_episodes, MOST_ENVS_IN_PLAY)
        recipe = config.recipe.with_env_kwargs(options.eval_env_kwargs)
        arguments: dict[str, Any] = {"device": options.device, "recipe": recipe}
        with load_agent(
            result.run.final_model, n_envs, packages=job.packages, **arguments
        ) as agent:
            episodes = list(agent.play(job.n_fresh_episodes, job.seed))
    root = result.run.folder
    paths = [path for path in root.rglob("[!.]*") if job.returns_files and path.is_file()]
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    return Outcome("finished", fresh_episodes=episodes, files=files)
