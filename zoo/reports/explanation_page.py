"""An explanation as one HTML file that needs nothing else. Every name in it stays text."""

import base64
import copy
from itertools import count
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from zoo.distilling.sketching import sketch_of
from zoo.policies.rule_writing import RuleWriter
from zoo.policies.tree_policy import TreePolicy
from zoo.reports.explaining import Explanation
from zoo.reports.explanation_text import summary
from zoo.reports.reasons import action_text, path_text, pushes_text
from zoo.reports.recording import N_REPLAYED
from zoo.trees.rules import Branch, Node

_SKETCHED_LEAVES = 8
_N_FIELDS = 12


def page(found: Explanation, effects: Path) -> str:
    steps, head, is_tree = found.steps, found.policy.head, found.policy.source_form == "tree"
    policy, x = found.policy if is_tree else _sketch_of(found), steps.x.astype(float)
    writer = RuleWriter(policy, found.feature_names, found.output_names)
    leaves = policy.flat.predict(x, head.n_outputs)[1]
    own = head.sample(policy.outputs_of(x), None, steps.masks)
    models = head.sample(found.outputs, None, steps.masks)
    agrees = head.agreement(own, models)
    replay = [
        {
            "leaf": int(leaves[step]),
            "action": action_text(head, found.output_names, steps.samples[step]),
            "because": path_text(writer, x[step]) if is_tree else pushes_text(found, step),
            "agrees": bool(agrees[step]),
            "picture": _inline(steps.pictures[step]) if step < len(steps.pictures) else None,
        }
        for step in range(min(N_REPLAYED, (steps.episodes == 0).sum()))
    ]
    fields = [field for field in found.fields[:_N_FIELDS] if field.size > 1e-9]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("zoo.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template("report.html.j2").render(
        title=found.title,
        summary=summary(found),
        is_tree=is_tree,
        has_numbers=bool(head.n_means),
        agreement=float(agrees.mean()),
        n_steps=len(x),
        tree=_drawn(policy.tree, writer, np.bincount(leaves) / len(x), count()),
        fields=fields,
        largest=max((field.size for field in fields), default=1),
        effects=_inline(effects.read_bytes()) if effects.is_file() else None,
        replay=replay,
    )


def _sketch_of(found: Explanation) -> TreePolicy:
    """A small tree that imitates the forest on these steps. It has never played."""
    forest, steps = found.policy, found.steps
    policy = TreePolicy(forest.observation_space, forest.action_space, copy.copy(forest.features))
    policy.ranks_actions = steps.masks is not None
    policy.tree = sketch_of(forest, policy, steps.x, found.outputs, steps.masks, _SKETCHED_LEAVES)
    return policy


def _drawn(node: Node, writer: RuleWriter, shares: np.ndarray, numbers: Any) -> dict[str, Any]:
    number = next(numbers)
    if isinstance(node, Branch):
        low, high = (_drawn(child, writer, shares, numbers) for child in (node.low, node.high))
        share = low["share"] + high["share"]
        return {
            "test": writer.condition(node.test),
            "share": share,
            "sides": {"yes": high, "no": low},
        }
    share = float(shares[number]) if number < len(shares) else 0.0
    return {"number": number, "lines": list(writer.leaf(node)), "share": share, "sides": {}}


def _inline(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
