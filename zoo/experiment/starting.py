"""Giving a new ForestPPO a start: from a teacher, or from logs."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.algos.forests.cloning import preferences
from zoo.algos.forests.forest_ppo import ForestPPO
from zoo.algos.registry import name_of
from zoo.display import score_text
from zoo.envs.masks import MaskReader
from zoo.errors import ZooError
from zoo.experiment.agents import Agent
from zoo.experiment.naming import logged_names
from zoo.experiment.teachers import open_teacher
from zoo.kernels import one_blas_thread
from zoo.logs.files import read_logs
from zoo.logs.steps import Logs
from zoo.policies.array_policy import as_batch
from zoo.spaces import one_per_env

_N_ROUNDS, _TREES_PER_ROUND = 8, 48
_LESSON_BYTES = 256 << 20
_HELD_OUT_SHARE, _LEAST_EPISODES = 0.1, 5
_MOST_FITTED_ROWS = 150_000


def check_can_start(model: Any, source: str) -> None:
    if not isinstance(model, ForestPPO):
        raise ZooError(f"only forest_ppo starts from {source}, not {name_of(type(model))}")
    if len(model.policy.forest):
        raise ZooError(f"this model has already learned, so it cannot start from {source}")


def imitate(
    model: ForestPPO, teacher: Any, n_steps: int = 40_000, packages: Collection[str] = ()
) -> float:
    """Fit a new model to a teacher in the model's own env, ready to `learn` on from there.

    The teacher plays first; then the forest plays and is told what the teacher would have done
    (DAgger; Ross et al. 2011). Returns how often they agreed in the last round, before its fit.

    :param teacher: A model, a model file, a function of one observation, or `module:function`.
    """
    check_can_start(model, "a teacher")
    if (env := model.env) is None:
        raise ZooError("this model has no env in which to watch a teacher")
    policy, read_masks, asked = model.policy, MaskReader(env), open_teacher(teacher, env, packages)
    head, rng, lessons = policy.head, model.rng, list[tuple[Any, ...]]()
    seen, state, starts = env.reset(), None, np.ones(env.num_envs, bool)
    if read_masks() is not None and not asked.takes_masks:
        raise ZooError("the teacher would ignore this env's action masks")
    model.start_gently()
    n_steps = min(n_steps, _LESSON_BYTES // (4 * len(policy.features)))
    for done in range(_N_ROUNDS):
        agreed = []
        for _ in range(-(-n_steps // (_N_ROUNDS * env.num_envs))):
            masks = read_masks()
            legal = {} if masks is None else {"action_masks": masks}
            actions, state = asked.predict(seen, state, starts, True, **legal)
            if not policy.features.is_settled:
                policy.features.settle(seen)
            x, wanted = policy.features(seen), head.from_env(actions)
            lessons.append((x, wanted, masks))
            outputs = policy.forest.predict(x)
            agreed.append(head.agreement(wanted, head.sample(outputs, None, masks)))
            seen, _, starts, _ = env.step(head.actions(outputs, rng, masks) if done else actions)
        rows, labels, legal_rows = zip(*lessons, strict=True)
        masks = None if masks is None else np.concatenate(legal_rows)
        with one_blas_thread():
            model.clone(np.concatenate(rows), np.concatenate(labels), masks, _TREES_PER_ROUND)
    model._last_obs = None
    return float(np.mean(agreed))


@dataclass(frozen=True)
class Fit:
    """How a forest relates to the logs that it learned from. None of this is its score."""

    logs: Logs
    is_held_out: np.ndarray
    agreement: float  # on the held-out steps
    agreement_with_the_better: float  # on those of their episodes with the higher returns

    def __str__(self) -> str:
        returns, n_held_out = self.logs.returns, int(self.is_held_out.sum())
        lines = [
            f"The logs have {len(self.logs):,} steps in {len(returns):,} episode(s), whose mean "
            f"return is {score_text(returns.mean())}.",
            f"On {n_held_out:,} held-out steps the forest agrees with {self.agreement:.0%} of the "
            f"decisions, and with {self.agreement_with_the_better:.0%} in the better episodes.",
            "Agreement is no score: only playing measures that.",
        ]
        for column, labels in self.logs.names.categories.items():
            lines.append(f"{column}: " + ", ".join(f"{k} is {x!r}" for k, x in enumerate(labels)))
        return "\n".join(lines)


def observations_of(logs: Logs, rows: Any = slice(None)) -> Any:
    parts = {key: part[rows] for key, part in logs.observations.items()}
    return parts.get(None, parts)


def fit_to_logs(model: ForestPPO, logs: Logs, prefers_better: bool = True) -> Fit:
    """Fit a new model to the logged decisions, but for a tenth of the episodes.

    :param prefers_better: False gives every decision the same weight, which is plain cloning.
    """
    check_can_start(model, "logs")
    policy, rng, is_held_out = model.policy, model.rng, _held_out(logs, model.rng)
    seen = as_batch(observations_of(logs), model.observation_space)[0]
    if not policy.features.is_settled:
        policy.features.settle(observations_of(logs, rng.integers(len(logs), size=2048)))
    x, head = policy.features(seen), policy.head
    samples = head.from_env(one_per_env(logs.action_space, logs.actions))
    samples[:, head.n_choices :] = samples[:, head.n_choices :].clip(-1, 1)

    def masks_of(rows: np.ndarray) -> np.ndarray | None:
        return None if logs.masks is None else logs.masks[rows]

    model.start_gently()
    model.was_masked, rows = logs.masks is not None, np.flatnonzero(~is_held_out)
    with one_blas_thread():
        weights = np.ones(len(rows))
        if prefers_better:
            ended = logs.ended[rows] | (rows == rows[-1])
            steps = (x[rows], logs.rewards[rows], logs.terminated[rows], ended)
            weights = preferences(*steps, model.discount, rng)
        # Rows are repeated by their weight, evenly, so that equal weights give each row once.
        size = min(len(rows), _MOST_FITTED_ROWS)
        marks = (np.arange(size) + 0.5) * weights.sum() / size
        drawn = rows[weights.cumsum().searchsorted(marks).clip(max=len(rows) - 1)]
        n_trees = int(np.clip(2 * np.sqrt(len(np.unique(drawn))), 32, 384))
        model.clone(x[drawn], samples[drawn], masks_of(drawn), n_trees)
    held = np.flatnonzero(is_held_out)
    own = head.sample(policy.forest.predict(x[held]), None, masks_of(held))
    agrees, returns = head.agreement(own, samples[held]), logs.returns[logs.episodes[held]]
    better = agrees[returns >= np.median(returns)]
    return Fit(logs, is_held_out, float(agrees.mean()), float(better.mean()))


def _held_out(logs: Logs, rng: np.random.Generator) -> np.ndarray:
    """Whole episodes; if there are few, the last steps."""
    if len(logs) < 10:
        raise ZooError(f"the logs have {len(logs)} steps; learning takes at least 10")
    if (count := len(logs.returns)) < _LEAST_EPISODES:
        return np.asarray(np.arange(len(logs)) >= (1 - _HELD_OUT_SHARE) * len(logs))
    chosen = rng.choice(count, max(1, round(_HELD_OUT_SHARE * count)), replace=False)
    return np.isin(logs.episodes, chosen)


def start(agent: Agent, teacher: Any, dataset: str | Path | None, packages: Collection[str]) -> str:
    """What a run's `teacher` or `dataset` asks for. Returns what to tell the user."""
    model: Any = agent.model
    if teacher is not None and dataset is not None:
        raise ZooError("start from a teacher or from logs, not both")
    if dataset is None:
        share = imitate(model, teacher, packages=packages)
        return f"The forest agrees with {share:.0%} of its teacher's decisions."
    check_can_start(model, "logs")
    spaces = (model.observation_space, model.action_space)
    return str(fit_to_logs(model, read_logs(dataset, spaces, logged_names(agent))))
