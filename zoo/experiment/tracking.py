"""Logging to Weights & Biases."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Number
from typing import Any

from stable_baselines3.common.logger import KVWriter

from zoo.config.free_text import without_text
from zoo.config.resolving import RunConfig
from zoo.errors import ZooError


@dataclass(frozen=True)
class Tracking:
    project: str = "sb3"
    entity: str | None = None
    group: str | None = None
    tags: Sequence[str] = ()
    allow_text: Sequence[str] = ()  # arguments of the env or a wrapper whose text may be sent


class _Writer(KVWriter):
    def __init__(self, run: Any) -> None:
        self._run = run

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        numbers = {key: value for key, value in key_values.items() if isinstance(value, Number)}
        self._run.log(numbers | {"global_step": step})

    def close(self) -> None:
        """`tracked` ends the run, as it knows whether training failed."""


@contextmanager
def tracked(config: RunConfig, tracking: Tracking) -> Iterator[KVWriter]:
    """Start a run named as RL Zoo names it, and yield an output for SB3's logger."""
    try:
        import wandb
    except ImportError:
        raise ZooError("--track needs the extra: pip install 'forest-zoo[wandb]'") from None
    env_id, (entry, withheld) = (
        config.recipe.env_id,
        without_text(config.entry, tracking.allow_text),
    )
    if withheld:
        names = " ".join(map(str, withheld))
        print(f"--track leaves out text that may be private; to send it: --allow-text {names}")
    # By default the client also sends the command line, the output and the state of the checkout.
    quiet = wandb.Settings(
        x_disable_meta=True,
        console="off",
        disable_git=True,
        save_code=False,
        disable_job_creation=True,
    )
    try:
        run = wandb.init(
            name=f"{env_id}__{config.algo}__{config.seed}__{int(time.time())}",
            config={"algo": config.algo, "env": env_id, "seed": config.seed} | entry,
            project=tracking.project,
            entity=tracking.entity,
            group=tracking.group,
            tags=tracking.tags,
            settings=quiet,
        )
    except (wandb.errors.Error, ValueError) as error:
        raise ZooError(f"cannot start tracking: {error}") from None
    with run:
        run.define_metric("*", step_metric="global_step")
        yield _Writer(run)
