"""What a forest or a tree looked at while it played, and what that made it do."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from zoo.errors import ZooError
from zoo.experiment.agents import Agent, as_agent, knows_its_env
from zoo.experiment.evaluation import Score
from zoo.experiment.naming import Names, is_ram, names_of
from zoo.memory import check_fits
from zoo.policies.rule_writing import formula_text
from zoo.reports.fields import Field, checked_by_scrambling, fields_of
from zoo.reports.recording import Recording, of_observations, record
from zoo.trees.rules import Formula

N_SHOWN = 15
_SCRAMBLED_PER_EXPLAINED_STEP = 30


class Effect(NamedTuple):
    """One feature, category or pair: its value at each step, and what it added to each output."""

    name: str
    features: tuple[int, ...]
    kind: str  # number, pair or category
    size: float
    values: np.ndarray
    contributions: np.ndarray


@dataclass(frozen=True, repr=False)
class Explanation:
    """A row per step played. `base + contributions.sum(axis=1)` is `outputs`, the model's own."""

    policy: Any
    title: str
    is_ram: bool
    feature_names: list[str]
    output_names: list[str]
    steps: Recording
    outputs: np.ndarray  # (n_steps, n_outputs)
    base: np.ndarray
    contributions: np.ndarray  # (n_steps, n_features, n_outputs); a pair's is shared equally
    linear_share: float  # of the outputs' variance
    fields: list[Field]  # those that the score needs most, and then the largest
    effects: list[Effect]  # the largest, of fields that the score needs if that was checked
    score: Score | None
    attribution: Any

    def __repr__(self) -> str:
        first = ", ".join(field.name for field in self.fields[:3])
        return f"<Explanation of {self.title} over {len(self.outputs):,} steps: {first}, ...>"

    @property
    def episodes(self) -> np.ndarray:
        return self.steps.episodes

    @property
    def actions(self) -> np.ndarray:
        """As played; nested ones as the head's flat samples."""
        head = self.policy.head
        return np.asarray(
            head.to_env(self.steps.samples) if None in head.parts else self.steps.samples
        )

    @property
    def importance(self) -> np.ndarray:
        """Each feature's root-mean-square contribution. `fields` has a category's flags summed."""
        return np.array([self.size_of(each) for each in self.contributions.swapaxes(0, 1)])

    def preferences(self, by_step: np.ndarray) -> np.ndarray:
        return np.asarray(self.policy.head.preferences(by_step, self.steps.masks))

    def size_of(self, by_step: np.ndarray) -> float:
        return float(np.sqrt(np.mean(self.preferences(by_step) ** 2)))


def explain(
    agent: Any,
    seed: int = 0,
    max_steps: int = 5000,
    *,
    env: Any = None,
    observations: Any = None,
    action_masks: Any = None,
) -> Explanation:
    """Play an agent, a model or a model file, share out each decision, and check the largest
    fields by playing with each of them scrambled.

    :param max_steps: Of the episodes whose decisions are shared out. The check plays 30 times as
        many at most.
    :param env: For a model; by default its own.
    :param observations: Explain these, with their `action_masks`, and play nothing.
    """
    if not isinstance(seed, int | np.integer):  # as in `explain(model, env)`
        seed, env = 0, seed
    with ExitStack() as stack:
        if observations is not None:
            model, known = opened(agent, env, stack)
            found = shared_out(
                model, known, of_observations(model.policy, observations, action_masks)
            )
            return with_effects(found, found.fields)
        agent = stack.enter_context(as_agent(agent, env, render_mode="rgb_array"))
        check_explainable(agent.model)
        found = shared_out(agent.model, agent, record(agent, seed, max_steps))
        budget, steps = _SCRAMBLED_PER_EXPLAINED_STEP * max_steps, found.steps
        length = len(steps.x) / len(steps.scores) if steps.scores else np.inf
        fields, score = checked_by_scrambling(agent, found.fields, steps.x, length, budget, seed)
    return with_effects(replace(found, score=score), fields)


def opened(subject: Any, env: Any, stack: ExitStack) -> tuple[Any, Agent | None]:
    """The model, and its agent if its env is known."""
    agent = None
    if env is not None or knows_its_env(subject):
        agent = stack.enter_context(as_agent(subject, env))
    model = agent.model if agent else subject
    check_explainable(model)
    return model, agent


def check_explainable(model: Any) -> None:
    if not hasattr(model.policy, "attribution"):
        raise ZooError(
            f"only forests and trees can be explained, and this is {type(model).__name__}; "
            "`zoo distill` makes a tree of it"
        )


def shared_out(model: Any, agent: Agent | None, steps: Recording) -> Explanation:
    policy, x = model.policy, steps.x
    check_fits(12 * x.size * policy.head.n_outputs, "explaining those steps", "lower -n")
    names: Any = names_of(policy, agent)
    attribution, outputs = policy.attribution(x), policy.outputs_of(x)
    contributions = np.zeros((x.shape[1], *outputs.shape), np.float32)
    linear = np.zeros(outputs.shape)
    for share in attribution.shares():
        contributions[list(share.features)] += share.added / len(share.features)
        linear += share.added if share.is_linear else 0
    found = Explanation(
        policy,
        type(model).__name__ + (f" on {agent.env_id}" if agent else ""),
        bool(agent and is_ram(agent)),
        names.features,
        names.outputs,
        steps,
        outputs,
        attribution.base,
        contributions.swapaxes(0, 1),
        linear_share=0.0,
        fields=[],
        effects=[],
        score=None,
        attribution=attribution,
    )
    total = found.preferences(outputs - attribution.base)
    share = (found.preferences(linear) * total).sum() / max((total**2).sum(), 1e-300)
    fields = [
        replace(field, size=found.size_of(contributions[field.features].sum(axis=0)))
        for field in fields_of(policy, names.features)
    ]
    fields.sort(key=lambda field: -field.size)
    return replace(found, linear_share=float(np.clip(share, 0, 1)), fields=fields)


def with_effects(found: Explanation, fields: list[Field]) -> Explanation:
    """A forest draws a tidy slope through pure noise too, so only what the score needs is kept."""
    x, names = found.steps.x, Names(found.feature_names, found.output_names)
    is_needed = np.full(x.shape[1], found.score is None)
    for field in fields:
        is_needed[field.features] |= bool(field.matters) and not field.is_group
    categories = {
        int(flag): (tuple(flags.tolist()), values)
        for flags, values in found.policy.features.categories.values()
        for flag in flags
    }
    totals = defaultdict[Formula, Any](float)
    for share in found.attribution.shares():
        if is_needed[list(share.features)].all():
            column = Formula(share.features, share.weights)
            if share.features[0] in categories:
                flags, values = categories[share.features[0]]
                column = Formula(flags, tuple(values.tolist()))
            totals[column] += share.added.astype(np.float32)
    effects = []
    for column, added in totals.items():
        name, kind = formula_text(column, names.features.__getitem__), "pair"
        if column.features[0] in categories:
            name, kind = names.features[column.features[0]].rpartition("==")[0], "category"
        elif len(column.features) == 1:
            kind = "number"
        effects.append(Effect(name, column.features, kind, found.size_of(added), column(x), added))
    effects.sort(key=lambda effect: -effect.size)
    kept = [
        effect
        for is_pair in (False, True)
        for effect in [each for each in effects if (each.kind == "pair") == is_pair][:N_SHOWN]
        if effect.size > 1e-9
    ]
    return replace(found, fields=fields, effects=sorted(kept, key=lambda effect: -effect.size))
