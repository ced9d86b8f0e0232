"""What a run does between steps: evaluate and save."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from zoo.envs.normalizing import normalizer_state, restore_normalizer
from zoo.errors import ZooError
from zoo.experiment.evaluation import SELECTION_SEED, Episode, mean_score, play_episodes
from zoo.experiment.runs import Run
from zoo.storage.atomic import atomic_write
from zoo.storage.model_file import reading

# An evaluation step costs several training steps, as it is not batched or spread over the cores.
_SHARE_OF_STEPS = 0.01


class Every(BaseCallback):
    """Call `action` each time the total of env steps passes a multiple of `period`."""

    def __init__(self, period: int, action: Callable[[], Any]) -> None:
        super().__init__()
        self._period, self._action = period, action

    def _on_training_start(self) -> None:
        self._periods_done = self.num_timesteps // self._period

    def _on_step(self) -> bool:
        if self.num_timesteps // self._period == self._periods_done:
            return True
        self._periods_done = self.num_timesteps // self._period
        return self._action() is not False


class Evaluator:
    """Scores a model as it trains, writes `evaluations.npz`, and keeps the best model."""

    def __init__(
        self,
        model: Any,
        env: VecEnv,
        n_episodes: int,
        deterministic: bool,
        keep_playing: Callable[[int], bool],
    ) -> None:
        self._model, self._env, self._best_score = model, env, -np.inf
        self._play = partial(
            play_episodes,
            model,
            env,
            SELECTION_SEED,
            deterministic,
            n_episodes,
            keep_playing,
        )
        self._n_episodes = n_episodes
        self.results: dict[int, list[Episode]] = {}
        self.listeners: list[Callable[[int, list[Episode]], None]] = []

    def evaluate_if_cheap(self, run: Run) -> None:
        """Skip this one, unless it is the first, if it would take evaluation past its share."""
        spent = sum(episode.length for episodes in self.results.values() for episode in episodes)
        lengths = [episode["l"] for episode in self._model.ep_info_buffer or ()]
        expected = 2 * self._n_episodes * np.mean(lengths or [0])  # this one and the final one
        if not spent or spent + expected <= _SHARE_OF_STEPS * self._model.num_timesteps:
            self.evaluate(run)

    def go_back_to(self, run: Run, results: dict[int, list[Episode]]) -> None:
        """Go on from a checkpoint's results. `best_model.zip` may be from a later one."""
        self.results, scores = results, list(map(mean_score, results.values()))
        with suppress(ZooError), reading(run.evaluations), np.load(run.evaluations) as file:
            scores += file["results"].mean(axis=1).tolist()
        if run.best_model.is_file():
            self._best_score = max(scores, default=-np.inf)
        if results:
            self._write_results(run)

    def evaluate(self, run: Run) -> None:
        if self._model.num_timesteps in self.results:
            return
        source, target = self._model.get_vec_normalize_env(), unwrap_vec_normalize(self._env)
        if source and target:
            restore_normalizer(target, normalizer_state(source))
        episodes = list(self._play())
        if len(episodes) < self._n_episodes:
            return  # interrupted
        if mean_score(episodes) >= self._best_score:
            self._model.save(run.best_model)
            self._best_score = mean_score(episodes)
        self.results[self._model.num_timesteps] = episodes
        self._write_results(run)
        self._log(episodes)
        for listener in self.listeners:
            listener(self._model.num_timesteps, episodes)

    def _log(self, episodes: list[Episode]) -> None:
        logger = self._model.logger
        logger.record("eval/mean_reward", mean_score(episodes))
        logger.record("eval/mean_ep_length", np.mean([episode.length for episode in episodes]))
        if episodes[0].success is not None:
            logger.record("eval/success_rate", np.mean([bool(each.success) for each in episodes]))
        logger.dump(self._model.num_timesteps)

    def _write_results(self, run: Run) -> None:
        def table(field: str, dtype: type) -> np.ndarray:
            rows = [
                [getattr(each, field) for each in episodes] for episodes in self.results.values()
            ]
            return np.array(rows, dtype)

        arrays: dict[str, Any] = {
            "timesteps": np.array(list(self.results)),
            "results": table("score", float),
            "ep_lengths": table("length", int),
            "capped": table("capped", bool),
        }
        if np.not_equal(table("success", object), None).any():  # type: ignore[call-overload]
            arrays["successes"] = table("success", bool)
        with atomic_write(run.evaluations) as file:
            np.savez(file, **arrays)
