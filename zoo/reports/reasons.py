"""Why this action?"""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.experiment.naming import names_of
from zoo.policies.rule_writing import RuleWriter
from zoo.reports.explaining import Explanation, opened, shared_out
from zoo.reports.recording import Recording, of_observations, record
from zoo.trees.rules import Branch

_N_FIELDS = 5
_BACKGROUND_STEPS = 1000


@dataclass(frozen=True)
class Reason:
    action: Any  # as `predict` gives it, with `deterministic`
    decision: str
    because: list[str]  # a tree's tests on the way down, or the fields that pushed a forest most

    def __str__(self) -> str:
        return "\n  ".join([f"{self.decision}, because", *self.because])

    def __repr__(self) -> str:
        return str(self)


def why(
    agent: Any,
    observation: Any,
    action_masks: Any = None,
    *,
    env: Any = None,
    observations: Any = None,
) -> Reason:
    """Why a forest or a tree takes its likeliest action on one observation, as `predict` takes it.

    A forest's pushes are measured from usual states: `observations`, or else some play in `env`.
    """
    with ExitStack() as stack:
        model, known = opened(agent, env, stack)
        policy = model.policy
        asked = of_observations(
            policy,
            observation if not isinstance(observation, list) else [observation],
            action_masks,
        )
        if len(asked.x) != 1:
            raise ZooError("`why` takes one observation; `explain` takes many")
        action = policy.predict(observation, deterministic=True, action_masks=action_masks)[0]
        if policy.source_form == "tree":
            writer = RuleWriter(policy, *names_of(policy, known) or ())
            decision = action_text(policy.head, writer.action_names, asked.samples[0])
            return Reason(action, decision, path_text(writer, asked.x[0]))
        if observations is None and known is None:
            raise ZooError("a forest's reasons need usual states: pass `env` or `observations`")
        if observations is None and known:
            usual = record(known, 0, _BACKGROUND_STEPS, with_pictures=False).x
        else:
            usual = of_observations(policy, observations).x
        x = np.concatenate([asked.x, usual])
        steps = Recording(x, None, asked.samples, np.zeros(len(x), int))
        found = shared_out(model, known, steps)
    found = replace(found, steps=asked)
    return Reason(
        action,
        action_text(policy.head, found.output_names, asked.samples[0]),
        pushes_text(found, 0),
    )


def action_text(head: Any, names: Any, sample: np.ndarray) -> str:
    """Of a sample of the head, with numbers in the env's units."""
    words = [
        names[first + int(choice)] for first, choice in zip(head.bounds[:-1], sample, strict=False)
    ]
    numbers = iter(names[head.n_logits :])
    for space, columns, offset, scale in head.parts.values():
        if scale is not None:
            values = np.clip(
                np.ravel(offset) + np.ravel(scale) * sample[columns],
                np.ravel(space.low),
                np.ravel(space.high),
            )
            words += [f"{next(numbers)} = {value:.3g}" for value in values]
    return ", ".join(words)


def path_text(writer: RuleWriter, row: np.ndarray) -> list[str]:
    """The tests on the way down, each as it came out, and then the leaf."""
    node, lines = writer.policy.tree, []
    while isinstance(node, Branch):
        value = float(node.test(row[None])[0])
        condition = writer.condition(node.test, value > 0)
        is_set = writer.category_of(node.test) is not None
        lines.append(
            condition if is_set else f"{condition} (it is {value - node.test.constant:.4g})"
        )
        node = node.high if value > 0 else node.low
    return [*lines, *(f"so {line}" for line in writer.leaf(node))]


def pushes(found: Explanation, step: int) -> tuple[int, int | None, np.ndarray]:
    """The output that stands out at a step, its nearest legal rival, and each feature's push.

    For a choice that is the option played. For Box actions it is the largest number.
    """
    head, outputs = found.policy.head, found.outputs[step]
    if not head.n_logits:
        leading = int(np.abs(outputs - found.base).argmax())
        return leading, None, found.contributions[step, :, leading]
    leading, masks = int(found.steps.samples[step, 0]), found.steps.masks
    rivals = [
        x for x in range(head.bounds[1]) if x != leading and (masks is None or masks[step, x])
    ]
    if not rivals:
        return leading, None, 0 * found.contributions[step, :, leading]
    rival = max(rivals, key=lambda option: outputs[option])
    return (
        leading,
        rival,
        found.contributions[step, :, leading] - found.contributions[step, :, rival],
    )


def pushes_by_field(found: Explanation, by_feature: np.ndarray, count: int) -> dict[str, float]:
    """The largest."""
    totals = {x.name: float(by_feature[x.features].sum()) for x in found.fields if not x.is_group}
    return dict(sorted(totals.items(), key=lambda item: -abs(item[1]))[:count])


def pushes_text(found: Explanation, step: int) -> list[str]:
    (leading, rival, by_feature), names = pushes(found, step), found.output_names
    if rival is None and found.policy.head.n_logits:
        return ["nothing else is legal"]
    usual = found.base[leading] - (0 if rival is None else found.base[rival])
    what = names[leading] if rival is None else f"{names[leading]} over {names[rival]}"
    largest = pushes_by_field(found, by_feature, _N_FIELDS)
    lines = [f"{usual:+.2f} is usual for {what}"]
    lines += [f"{push:+.2f} from {name}" for name, push in largest.items() if abs(push) >= 0.005]
    if abs(rest := by_feature.sum() - sum(largest.values())) >= 0.005:
        lines.append(f"{rest:+.2f} from all other fields")
    return lines
