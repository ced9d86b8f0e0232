"""Asking a model of any algorithm, or a rule, what it would do in another model's env."""

import inspect
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from zoo.errors import ZooError
from zoo.experiment.agents import Agent, load_agent, normalizer_of
from zoo.experiment.rules import Rule, rule_of
from zoo.learning.saving import load_model, observation_shapes
from zoo.storage.stock_files import is_stock_file


def open_teacher(teacher: Any, env: VecEnv, packages: Collection[str] = ()) -> Any:
    """Something whose `predict` takes the observations of `env`."""
    if function := rule_of(teacher):
        return Rule(function, env)
    if isinstance(teacher, str | Path) and is_stock_file(teacher):
        env_id = getattr(getattr(env.unwrapped, "recipe", None), "env_id", None)
        with load_agent(teacher, env_id=env_id, packages=packages) as agent:
            teacher = agent
    elif isinstance(teacher, str | Path):
        teacher = load_model(teacher, packages=packages)
    model = teacher.model if isinstance(teacher, Agent) else teacher
    if not hasattr(model, "predict"):
        raise ZooError(f"a teacher is a model, its file or a function, not {type(model)}")
    is_alike = observation_shapes(model) == observation_shapes(env)
    if not is_alike or model.action_space != env.action_space:
        raise ZooError(
            f"the teacher maps {model.observation_space} to {model.action_space}, and this env "
            f"{env.observation_space} to {env.action_space}; is frame_stack the same?"
        )
    return _Normalized(model, normalizer_of(model))


class _Normalized:
    """A model behind its own normaliser, if it has one."""

    def __init__(self, model: Any, normalizer: dict[str, Any] | None) -> None:
        self._model, self._normalizer = model, normalizer
        self.takes_masks = "action_masks" in inspect.signature(model.predict).parameters

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(observation, dict):
            seen = {key: self._seen(f"observation {key}", x) for key, x in observation.items()}
            return self._model.predict(seen, *args, **kwargs)
        return self._model.predict(self._seen("observation", observation), *args, **kwargs)

    def _seen(self, name: str, batch: np.ndarray) -> np.ndarray:
        if not self._normalizer or name not in self._normalizer["moments"]:
            return batch
        options, (mean, variance, _) = (
            self._normalizer["options"],
            self._normalizer["moments"][name],
        )
        n_frames = batch[0].size // mean.size  # the statistics are of one frame
        spread = np.sqrt(np.tile(variance, n_frames) + options["epsilon"])
        scaled = (batch - np.tile(mean, n_frames)) / spread
        return np.asarray(scaled.clip(-options["clip_obs"], options["clip_obs"]), np.float32)
