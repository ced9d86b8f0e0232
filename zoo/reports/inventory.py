"""Tables of what is there: algorithms, runs, and how the stored agents play."""

from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from zoo.algos.registry import ALGORITHMS, get_algorithm
from zoo.config.entries import SEARCH, shipped_file
from zoo.config.files import read_hyperparams
from zoo.errors import ZooError
from zoo.experiment.agents import load_agent
from zoo.experiment.evaluation import MOST_ENVS_IN_PLAY
from zoo.experiment.runs import Run
from zoo.reports.records import RunRecord

_ACTION_SPACES = (
    spaces.Discrete(2),
    spaces.Box(-1, 1),
    spaces.MultiDiscrete([2]),
    spaces.MultiBinary(1),
    spaces.Dict(a=spaces.Discrete(2)),
    spaces.Tuple([spaces.Discrete(2)]),
)


def algorithm_rows() -> list[dict[str, Any]]:
    rows = []
    for name in ALGORITHMS:
        algorithm, file = get_algorithm(name), shipped_file(name)
        entries = read_hyperparams(file) if file.is_file() else {}
        actions = [type(space).__name__ for space in _ACTION_SPACES if _takes(algorithm, space)]
        tuned = [entry for entry in entries if entry not in ("default", SEARCH)]
        rows.append(
            {
                "algo": name,
                "class": algorithm.__name__,
                "actions": ", ".join(actions),
                "settings for": ", ".join(tuned),
            }
        )
    return rows


def _takes(algorithm: Any, action_space: spaces.Space[Any]) -> bool:
    """SB3's classes do not say what they support, except by refusing."""
    env = gymnasium.Env[Any, Any]()
    env.observation_space, env.action_space = spaces.Box(-1, 1), action_space
    try:
        algorithm(next(iter(algorithm.policy_aliases)), env, device="cpu", _init_setup_model=False)
    except ZooError, AssertionError:
        return False
    return True


def run_rows(runs: Iterable[Run]) -> list[dict[str, Any]]:
    return [
        {
            "run": str(run.folder),
            "state": run.state() if run.status() else None,
            "steps": run.status().get("timesteps"),
            "seconds": run.status().get("seconds"),
            "last 100 in training": RunRecord(run).scores.get("last 100 in training"),
        }
        for run in runs
    ]


def benchmark_rows(
    runs: Iterable[Run], n_episodes: int, seed: int = 0, **loading: Any
) -> Iterator[dict[str, Any]]:
    """Replay each run's model on fresh episodes. One that cannot be loaded gets the reason."""
    for run in runs:
        row = {"algorithm": run.algo, "env": run.env_name, "run": run.number}
        row |= dict.fromkeys(["trained steps", "mean", "std", "episodes", "note"])
        try:
            with load_agent(
                run.latest_model, min(n_episodes, MOST_ENVS_IN_PLAY), **loading
            ) as agent:
                episodes = list(agent.play(n_episodes, seed))
        except ZooError as error:
            yield row | {"note": str(error)}
            continue
        scores, n_capped = [each.score for each in episodes], sum(each.capped for each in episodes)
        notes = [
            run.state() != "finished" and f"unfinished: {run.state()}",
            n_capped and f"{n_capped} hit the step cap",
        ]
        yield row | {
            "trained steps": agent.model.num_timesteps,
            "mean": float(np.mean(scores)),
            "std": float(np.std(scores)),
            "episodes": len(scores),
            "note": "; ".join(note for note in notes if note) or None,
        }
