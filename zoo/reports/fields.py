"""The fields of an observation, and what scrambling one does to the score."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.experiment.agents import Agent, as_agent
from zoo.experiment.evaluation import MOST_ENVS_IN_PLAY, Score
from zoo.maths.statistics import mean_interval
from zoo.policies.encodings import Flags, Numbers

_MOST_CHECKED = 12
_FEWEST_EPISODES, _MOST_EPISODES = 4, 100
_CONFIDENCE = 0.99  # a dozen fields are tried, so a usual 95% would often pass noise


@dataclass(frozen=True)
class Field:
    """One thing that the env reports: a number with its changes, a category, or a whole array."""

    name: str
    features: np.ndarray
    is_group: bool = False  # its elements are fields too
    size: float = 0.0  # of its summed contributions
    loss: Score | None = None  # of score, when it is scrambled; None if that was not tried

    @property
    def matters(self) -> bool | None:
        return None if self.loss is None else mean_interval(self.loss.scores, _CONFIDENCE)[0] > 0

    @property
    def verdict(self) -> str:
        if self.loss is None:
            return "not checked against the score"
        return (
            f"scrambling it costs {self.loss}"
            if self.matters
            else "no measurable effect on the score"
        )


def fields_of(policy: Any, names: list[str]) -> list[Field]:
    found, first = [], 0
    for key, part in policy.features.parts.items():
        own = first + np.arange(len(part)).reshape(len(part.windows), -1)
        if isinstance(part.encoding, Flags):
            flags = [own[0, part.encoding.sources == x] for x in np.unique(part.encoding.sources)]
            elements = [Field(names[each[0]].rpartition("==")[0], each) for each in flags]
        else:
            elements = [Field(names[each[0]], each) for each in own.T]
        found += elements
        if len(elements) > 1 and key is not None:
            count = f"all {len(elements)}" if isinstance(part.encoding, Numbers | Flags) else "all"
            found.append(Field(f"{part.name} ({count})", own.ravel(), is_group=True))
        first += len(part)
    return found


class _Scrambled:
    """Plays as the model does, but with one field's values taken from random other steps."""

    takes_masks = True

    def __init__(self, model: Any, field: Field, x: np.ndarray) -> None:
        self._policy, self._features, self._donors = (
            model.policy,
            field.features,
            x[:, field.features],
        )
        self.policy, self.device = model.policy, model.device
        self._rng = np.random.default_rng(0)

    def predict(
        self, seen: Any, state: Any, dones: Any, deterministic: bool, action_masks: Any = None
    ) -> Any:
        policy = self._policy
        x = policy.features(seen, policy.feature_type)
        x[:, self._features] = self._donors[self._rng.integers(len(self._donors), size=len(x))]
        rng = None if deterministic or policy.always_greedy else policy.rng
        return policy.head.actions(policy.outputs_of(x), rng, action_masks), state


def checked_by_scrambling(
    agent: Agent, fields: list[Field], x: np.ndarray, episode_steps: float, n_steps: int, seed: int
) -> tuple[list[Field], Score | None]:
    """The fields, of which the largest that `n_steps` allow get a loss, and the agent's score."""
    n_episodes = n_steps / episode_steps
    used = [field for field in fields if field.size > 0]
    n_fields = min(_MOST_CHECKED, len(used), int(n_episodes / _FEWEST_EPISODES) - 1)
    if n_fields < min(2, len(used)):
        return fields, None
    n_episodes = int(min(_MOST_EPISODES, n_episodes / (n_fields + 1)))
    # With spare envs, those in play could all be in one process.
    with as_agent(agent, agent.recipe, min(n_episodes, MOST_ENVS_IN_PLAY)) as wide:
        score, checked = Score.of(wide.play(n_episodes, seed)), []
        for field in fields[:n_fields]:
            player: Any = _Scrambled(wide.model, field, x)
            scrambled = Score.of(replace(wide, model=player).play(n_episodes, seed))
            losses = np.subtract(score.scores, scrambled.scores).tolist()
            checked.append(replace(field, loss=Score.of(losses)))
    checked.sort(key=lambda field: -field.loss.mean if field.loss and field.matters else np.inf)
    return [*checked, *fields[n_fields:]], score
