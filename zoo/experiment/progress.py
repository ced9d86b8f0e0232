"""Showing a run's progress: a bar on a terminal, and plain lines in a log."""

import sys
import time
from datetime import timedelta

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from zoo.display import Bar, score_text, spread_text
from zoo.experiment.evaluation import Episode, mean_score

_SECONDS_BETWEEN_BARS = 0.2
_SECONDS_BETWEEN_LINES = 10.0
_BAR = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} steps{postfix}, {rate_fmt}, {remaining} left"


class Progress(BaseCallback):
    """The score shown is the mean of the last 100 training episodes."""

    def __init__(self, total_timesteps: int, as_bar: bool) -> None:
        super().__init__()
        self._total, self._as_bar = total_timesteps, as_bar
        self._interval = _SECONDS_BETWEEN_BARS if as_bar else _SECONDS_BETWEEN_LINES

    def _on_training_start(self) -> None:
        self._started = self._shown = time.monotonic()
        self._first_step = self.num_timesteps
        self._bar = Bar(
            total=self._total,
            initial=self.num_timesteps,
            unit=" steps",
            unit_scale=True,
            bar_format=_BAR,
            dynamic_ncols=True,
            smoothing=0.02,
            file=sys.stdout,
            disable=not self._as_bar,
        )

    def _on_step(self) -> bool:
        if time.monotonic() - self._shown >= self._interval:
            self._show()
        return True

    def _on_training_end(self) -> None:
        self._show()
        self._bar.close()

    def show_evaluation(self, steps: int, episodes: list[Episode]) -> None:
        spread = np.std([episode.score for episode in episodes])
        score = spread_text(mean_score(episodes), float(spread))
        line = f"Eval num_timesteps={steps}, episode_reward={score}"
        if capped := sum(episode.capped for episode in episodes):
            line += f" ({capped} of {len(episodes)} episodes hit the step cap)"
        Bar.write(line)

    def _show(self) -> None:
        self._shown = time.monotonic()
        scores = [episode["r"] for episode in self.model.ep_info_buffer or ()]
        score = (
            f"score {score_text(float(np.mean(scores)), 1)}" if scores else "no episode finished"
        )
        steps = min(self.num_timesteps, self._total)
        if self._as_bar:
            self._bar.set_postfix_str(score, refresh=False)
            self._bar.update(steps - self._bar.n)
            return
        rate = max(1, self.num_timesteps - self._first_step) / (self._shown - self._started + 1e-9)
        left = timedelta(seconds=round((self._total - steps) / rate))
        print(
            f"{steps:,}/{self._total:,} steps, {score}, {rate:,.0f} steps/s, {left} left",
            flush=True,
        )
