"""Seeking out states that were seldom seen, for as long as the rewards teach nothing."""

from typing import Any

import numpy as np

from zoo.algos.forests.network_critic import NetworkCritic
from zoo.learning.batch import Batch
from zoo.maths.returns import standardize, v_trace
from zoo.policies.heads import Head
from zoo.trees.columns import single_columns
from zoo.trees.forest import Forest
from zoo.trees.growing import Tree

_N_TREES, _DEPTH = 32, 12
_MOST_ROWS, _MOST_BYTES = 32_768, 16 << 20
_GAMMA, _LAMBDA, _SAMPLES_PER_STEP = 0.98, 0.9, 4
_TYPICAL_SHARE = 0.9


def count_events(batch: Batch, head: Head) -> int:
    """Steps whose outcome is more than a fixed cost of time and of the action.

    Under such a cost an episode's end is an event too, as it stops the cost.
    """
    rewards, actions = batch.rows("rewards"), batch.rows("actions")
    if not rewards.any():
        return 0
    sizes = np.abs(actions[:, head.n_choices :].clip(-1, 1), dtype=float)
    terms = np.column_stack([np.ones(len(rewards)), sizes.sum(axis=1), (sizes**2).sum(axis=1)])
    misses = np.abs(rewards - np.median(rewards))
    for _ in range(2):
        typical = misses <= np.quantile(misses, _TYPICAL_SHARE)
        usual = terms @ np.linalg.lstsq(terms[typical], rewards[typical])[0]
        misses = np.abs(rewards - usual)
    is_event = misses > 1e-4 * np.abs(usual).mean() + 1e-9 * np.abs(rewards).max()
    return int((is_event | (batch.rows("terminated") & bool(np.median(rewards)))).sum())


def rarity(x: np.ndarray, past: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mean, over random trees, of (1 + the rows of `past` in a row's leaf) ^ -1/2."""
    low, high = np.minimum(past.min(0), x.min(0)), np.maximum(past.max(0), x.max(0))
    if not len(varying := np.flatnonzero(high > low)):
        return np.zeros(len(x))
    forest = Forest(x.shape[1], 1, _DEPTH)
    for features in rng.choice(varying, (_N_TREES, _DEPTH)):
        thresholds = rng.uniform(low[features], high[features])
        forest.add(Tree(single_columns(features), thresholds, np.zeros((1 << _DEPTH, 1))))
    counts = np.array([np.bincount(each, None, 1 << _DEPTH) for each in forest.leaf_indices(past)])
    bonuses = np.take_along_axis((1.0 + counts) ** -0.5, forest.leaf_indices(x), axis=1)
    return np.asarray(bonuses.mean(axis=0))


def leads_on(batch: Batch, rng: np.random.Generator) -> np.ndarray:
    """Whether each step reaches a state that its episode has not shown, as far as `batch` goes."""
    states = batch.every_state()
    prints = np.einsum("nf,f->n", states, rng.standard_normal(states.shape[1]))
    reached = batch.with_successors(prints)[1]
    episodes = (batch.ended.cumsum(axis=0) - batch.ended) * reached.shape[1]
    keys = reached + 1j * (episodes + np.arange(reached.shape[1]))
    is_first = np.zeros(keys.size, bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return is_first.reshape(keys.shape)


class Novelty:
    """Rarity as a second reward. It has its own critic, so it leaves no trace in the first."""

    def __init__(self, n_features: int, rng: np.random.Generator) -> None:
        self._critic = NetworkCritic(n_features, rng)
        self._past, self._n_seen = np.zeros((0, n_features), np.float32), 0

    def advantages(
        self, batch: Batch, n_new: int, log_ratios: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Of unit spread, a row per step. The last `n_new` steps are remembered."""
        x = batch.rows("features")
        self._remember(x[-n_new:], rng)
        bonuses = batch.with_successors(rarity(batch.every_state(), self._past, rng))[1]
        rewards = np.where(batch["terminated"], 0, standardize(bonuses * leads_on(batch, rng)))
        values, next_values = self._critic.evaluate(batch, n_new)
        ends = (batch["terminated"], batch.ended)
        trace = v_trace(rewards, values, next_values, *ends, _GAMMA, _LAMBDA, log_ratios)
        self._critic.fit(x, values.ravel(), trace.errors, _SAMPLES_PER_STEP * n_new, rng)
        return standardize(trace.advantages)

    def get_memory(self) -> dict[str, Any]:
        return {"critic": self._critic.state_dict(), "past": self._past, "n_seen": self._n_seen}

    def set_memory(self, memory: dict[str, Any]) -> None:
        self._critic.load_state_dict(memory["critic"])
        self._past = np.array(memory["past"], np.float32).reshape(-1, self._past.shape[1])
        self._n_seen = max(int(memory["n_seen"]), len(self._past))

    def _remember(self, x: np.ndarray, rng: np.random.Generator) -> None:
        """Every state so far has the same chance to be kept."""
        room = max(0, min(_MOST_ROWS, _MOST_BYTES // x[0].nbytes) - len(self._past))
        if room:
            self._past = np.concatenate([self._past, x[:room]])
        places = rng.integers(self._n_seen + 1 + np.arange(len(x)))[room:]
        is_kept = places < len(self._past)
        self._past[places[is_kept]] = x[room:][is_kept]
        self._n_seen += len(x)
