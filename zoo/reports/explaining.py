"""What a forest looked at while it played, and what that made it do."""

import heapq
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from zoo.errors import ZooError
from zoo.experiment.agents import Agent
from zoo.memory import check_fits
from zoo.policies.forest_policy import ForestPolicy
from zoo.policies.heads import CategoricalHead
from zoo.reports.naming import column_name, feature_names, output_names
from zoo.trees.attribution import Attribution

N_SHOWN = 15
_ENOUGH_STEPS = 1000  # one short episode would hide what varies only between episodes, as a goal


class Effect(NamedTuple):
    """One feature or pair: its value at each step, and what it added to each output."""

    name: str
    is_pair: bool
    size: float
    values: np.ndarray
    contributions: np.ndarray


@dataclass(frozen=True)
class Explanation:
    """A row per step played. `base + contributions.sum(axis=1)` is `outputs`, the forest's own."""

    policy: ForestPolicy
    title: str
    is_ram: bool
    feature_names: list[str]
    output_names: list[str]
    episodes: np.ndarray  # counted from 0
    actions: np.ndarray  # as played
    outputs: np.ndarray  # (n_steps, n_outputs)
    base: np.ndarray
    contributions: np.ndarray  # (n_steps, n_features, n_outputs); a pair's is shared equally
    effects: list[Effect]  # the largest single features and pairs
    attribution: Attribution

    @property
    def importance(self) -> np.ndarray:
        """Each feature's root-mean-square contribution."""
        return np.array([size_of(self.policy, each) for each in self.contributions.swapaxes(0, 1)])


def preferences(policy: ForestPolicy, outputs: np.ndarray) -> np.ndarray:
    """What is added to all the logits of a choice changes nothing, so it is taken out."""
    if not isinstance(policy.head, CategoricalHead):
        return outputs
    groups = np.split(outputs, policy.head.bounds[1:-1], axis=-1)
    return np.concatenate([each - each.mean(axis=-1, keepdims=True) for each in groups], axis=-1)


def size_of(policy: ForestPolicy, contributions: np.ndarray) -> float:
    return float(np.sqrt(np.mean(preferences(policy, contributions) ** 2)))


def explain(agent: Agent, seed: int = 0, max_steps: int = 5000) -> Explanation:
    """Play whole episodes until they make 1,000 steps, and share out each decision.

    :param max_steps: Cuts that short.
    """
    policy: Any = agent.model.policy
    if not isinstance(policy, ForestPolicy):
        raise ZooError(f"only forests can be explained, and this is {type(agent.model).__name__}")
    forest, (x, actions, episodes) = policy.forest, _play(agent, seed, max_steps)
    check_fits(12 * x.size * forest.n_outputs, "explaining those steps", "lower -n")
    attribution, names = Attribution(forest, x), feature_names(agent)
    contributions = np.zeros((forest.n_features, len(x), forest.n_outputs), np.float32)
    largest: dict[bool, list[tuple[float, int, Effect]]] = {False: [], True: []}
    for order, (column, added) in zip(count(), attribution.by_column()):
        first, second, weight = column.tolist()
        for feature in (first, second if weight else first):
            contributions[feature] += added / 2
        values = x[:, first] + weight * x[:, second]
        effect = Effect(
            column_name(column, names), bool(weight), size_of(policy, added), values, added
        )
        kept = largest[effect.is_pair]
        (heapq.heappush if len(kept) < N_SHOWN else heapq.heappushpop)(
            kept, (effect.size, order, effect)
        )
    return Explanation(
        policy,
        f"{type(agent.model).__name__} on {agent.recipe.env_id}",
        agent.recipe.family == "atari_ram",
        names,
        output_names(agent),
        episodes,
        actions,
        forest.predict(x),
        attribution.base,
        contributions.swapaxes(0, 1),
        [
            effect
            for size, _, effect in sorted(largest[False] + largest[True], reverse=True)
            if size > 1e-9
        ],
        attribution,
    )


def _play(agent: Agent, seed: int, max_steps: int) -> tuple[np.ndarray, ...]:
    policy: Any = agent.model.policy
    seen, played, ends = [], [], []

    def on_decision(observations: Any, actions: np.ndarray) -> None:
        seen.append(policy.features(observations)[0])
        played.append(actions[0])

    for _ in agent.play(
        None, seed, on_decision=on_decision, on_step=lambda _: len(seen) < max_steps
    ):
        ends.append(len(seen))
        if len(seen) >= min(_ENOUGH_STEPS, max_steps):
            break
    return np.array(seen), np.array(played), np.searchsorted(ends, range(len(seen)), "right")
