"""What run folders tell, ours and RL Zoo's alike, and which runs are seeds of one experiment."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from stable_baselines3.common.monitor import load_results

from zoo.config.files import plain, read_yaml
from zoo.experiment.runs import Run
from zoo.storage.model_file import reading

_RL_ZOO_FRAME_SKIP = 4
_LONGEST_LABEL = 60


@dataclass
class RunRecord:
    run: Run

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return self._yaml("args.yml")

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The entry that ran. RL Zoo keeps `-n` and `--env-kwargs` among the arguments only."""
        saved = self._yaml("config.yml")
        if len(saved) == 1 and "n_timesteps" not in saved:
            saved = dict(*saved.values())
        flags = {
            key: self.arguments.get(key) for key in ("n_timesteps", "env_kwargs", "trained_agent")
        }
        given = {key: value for key, value in flags.items() if value and value != -1}
        settings = plain(given | saved if self.run.status() else saved | given)
        return {
            key: int(value) if isinstance(value, float) and value.is_integer() else value
            for key, value in settings.items()
        }

    @property
    def seed(self) -> int | None:
        return self.arguments.get("seed")

    @property
    def is_finished(self) -> bool:
        return bool(self.run.status().get("state", "finished") == "finished")

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """The training episodes in the order in which they ended, with `steps` up to each."""
        if not any(self.run.folder.glob("*monitor.csv")):
            return pd.DataFrame(columns=["r", "l", "t", "steps"])
        with reading(self.run.folder):
            episodes = load_results(str(self.run.folder))
        if not self.run.status() and "AtariWrapper" in str(self.settings.get("env_wrapper")):
            episodes["l"] /= _RL_ZOO_FRAME_SKIP  # its Monitor counts frames
        # Steps of episodes that never ended are in no row, so they are spread over the others.
        steps, logged = episodes["l"].cumsum(), max(1, episodes["l"].sum())
        return episodes.assign(steps=steps * self.run.status().get("timesteps", logged) / logged)

    @cached_property
    def evaluations(self) -> dict[str, np.ndarray]:
        if not self.run.evaluations.is_file():
            return {}
        with reading(self.run.evaluations), np.load(self.run.evaluations) as file:
            return dict(file)

    @property
    def seconds(self) -> float:
        return float(self.run.status().get("seconds") or self.episodes["t"].max())

    @cached_property
    def scores(self) -> dict[str, float]:
        """The run's final score by each measure that it has, the most telling first."""
        scores = {}
        if self.run.fresh_scores.is_file():
            with reading(self.run.fresh_scores):
                fresh = json.loads(self.run.fresh_scores.read_bytes())["scores"]
            scores["fresh episodes"] = float(np.mean(fresh))
        if self.evaluations:
            scores["last evaluation"] = float(self.evaluations["results"][-1].mean())
        if len(self.episodes):
            scores["last 100 in training"] = float(self.episodes["r"].tail(100).mean())
        return scores

    def _yaml(self, name: str) -> dict[str, Any]:
        path = self.run.settings / name
        content = read_yaml(path) if path.is_file() else {}
        with reading(path):
            return dict(content)


Groups = dict[str, dict[str, list[RunRecord]]]


def group_by_experiment(records: Iterable[RunRecord]) -> Groups:
    """By env, then by a label. Runs are pooled only if all but their seed is equal.

    The label is the algorithm, with the settings that tell its experiments apart. Of runs that
    repeat a seed, the last counts.
    """
    by_algo = defaultdict(list)
    for record in records:
        by_algo[record.run.env_name, record.run.algo].append(record)
    groups: Groups = defaultdict(dict)
    for (env, algo), runs in by_algo.items():
        keys = sorted({key for each in runs for key in each.settings})
        differing = [key for key in keys if len({str(each.settings.get(key)) for each in runs}) > 1]
        by_changes = defaultdict[str, dict[Any, RunRecord]](dict)
        for each in runs:
            changes = ", ".join(f"{key}={each.settings.get(key, 'default')}" for key in differing)
            by_changes[changes][each.run.folder if each.seed is None else each.seed] = each
        for changes, by_seed in by_changes.items():
            members = list(by_seed.values())
            if len(changes) > _LONGEST_LABEL:
                changes = f"as in {members[0].run.folder}"
            groups[env][f"{algo} ({changes})" if changes else algo] = members
    return dict(groups)
