"""The checkpoint: a model file that also holds what an unbroken run would have had in memory."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from zoo.envs.snapshot import NotRestorableError, restore, snapshot
from zoo.learning.loop import ZooAlgorithm
from zoo.learning.migrations import upgraded_memory

_PERIOD = 55.0  # seconds
_SHARE_OF_TIME = 0.02


class Checkpointer(BaseCallback):
    """Calls `save` between two batches: within the period, and before a requested stop.

    A checkpoint so large that it would take more than its share of the time comes less often.
    """

    def __init__(self, save: Callable[[], None], is_stopping: Callable[[], bool]) -> None:
        super().__init__()
        self._save, self._is_stopping = save, is_stopping
        self._period, self._keep_going = _PERIOD, True
        self.is_between_batches = True

    def _on_training_start(self) -> None:
        self._saved_at = self._batch_began = time.monotonic()

    def _on_rollout_start(self) -> None:
        now = time.monotonic()
        next_chance = now + (now - self._batch_began)
        self._keep_going = not self._is_stopping()
        if not self._keep_going or next_chance - self._saved_at >= self._period:
            self._save()
            self._saved_at = time.monotonic()
            self._period = max(_PERIOD, (self._saved_at - now) / _SHARE_OF_TIME)
        self._batch_began, self.is_between_batches = time.monotonic(), False

    def _on_rollout_end(self) -> None:
        self.is_between_batches = True

    def _on_step(self) -> bool:
        return self._keep_going


def state_in_play(model: Any) -> dict[str, Any]:
    """What the model file leaves out: the replayed steps and the episodes in progress."""
    state = {"memory": model.get_memory()}
    if isinstance(model, ZooAlgorithm) and model.env and model._last_obs is not None:
        state["env"] = snapshot(model.env)
        state["last"] = [model._last_obs, model._last_episode_starts]
    return state


def restore_play(model: Any, state: dict[str, Any], seed: int, version: int) -> str | None:
    """Undo `state_in_play` on a loaded model. Returns how that was not exact, if it was not."""
    model.set_memory(upgraded_memory(state["memory"], version))
    if not model.num_timesteps:
        return None
    try:
        if "env" not in state:
            raise NotRestorableError(f"{type(model).__name__} keeps state that is not saved")
        differing = restore(model.env, state["env"])
    except NotRestorableError as error:
        # The run's own seed would play its first episodes again.
        new_seed = np.random.SeedSequence([seed, model.num_timesteps]).generate_state(1)[0] >> 1
        model.set_random_seed(int(new_seed))
        return f"Going on from fresh episodes, unlike an unbroken run: {error}"
    model._last_obs, model._last_episode_starts = state["last"]
    if differing:
        names = ", ".join(differing[:5])
        return f"This may differ from an unbroken run, as the envs do not get back {names}"
    return None
