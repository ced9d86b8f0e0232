"""An explanation as a page of text."""

from collections.abc import Iterable, Iterator

import numpy as np

from zoo.experiment.naming import column_name
from zoo.policies.rule_writing import RuleWriter
from zoo.reports.explaining import Effect, Explanation

SIZE_LABEL = "root-mean-square contribution to the outputs"
_N_TREES, _N_RULES, _N_LINES, _N_FIELDS = 3, 3, 8, 12


def summary(found: Explanation) -> list[str]:
    """What the model is, what it scores, and how much of it is linear."""
    lines = [f"{found.title}: {repr(found.policy).strip('<>').partition(': ')[2]}"]
    if found.score:
        lines.append(f"It scores {found.score} on {found.score.n_episodes} fresh episodes.")
    if found.linear_share >= 0.005:
        part = (
            "linear part makes" if found.policy.source_form == "forest" else "leaves' formulas make"
        )
        lines.append(f"Its {part} {found.linear_share:.0%} of the variance of its outputs.")
    return lines


def report_lines(found: Explanation) -> Iterator[str]:
    yield from summary(found)
    played = f"{len(found.outputs):,} steps of {found.episodes[-1] + 1:,} episode(s)"
    yield f"Sizes are the {SIZE_LABEL}, over {played}."
    yield "\nFields that matter, alone and in pairs"
    for field in found.fields[:_N_FIELDS]:
        if field.size > 1e-9:
            yield f"  {field.size:7.3f}  {field.name}: {field.verdict}"
    for heading, is_pair in (("Pairs that are compared", True), ("Fields on their own", False)):
        if effects := [x for x in found.effects if (x.kind == "pair") == is_pair][:_N_LINES]:
            yield f"\n{heading}"
            yield from (f"  {x.size:7.3f}  {x.name}: {_tendency(found, x)}" for x in effects)
    if found.policy.source_form == "tree":
        yield ""
        yield from RuleWriter(found.policy, found.feature_names, found.output_names).lines()
    else:
        yield from _rules(found)


def _tendency(found: Explanation, effect: Effect) -> str:
    pushes, values = found.preferences(effect.contributions), np.unique(effect.values)
    if effect.kind == "category" or len(values) <= 2:
        means = {value: pushes[effect.values == value].mean(axis=0) for value in values}
        shares = {x: (effect.values == x).mean() * (means[x] ** 2).sum() for x in values}
        shown = sorted(sorted(values, key=lambda value: -shares[value])[:2])
        return ", ".join(f"{value:g} tends to {_push(found, means[value])}" for value in shown)
    order = np.argsort(effect.values, kind="stable")
    quarter = max(1, len(order) // 4)
    low, high = (pushes[rows].mean(axis=0) for rows in (order[:quarter], order[-quarter:]))
    return f"low values {_push(found, low)}, high ones {_push(found, high)}"


def _push(found: Explanation, change: np.ndarray) -> str:
    n_logits = found.policy.head.n_logits
    most = int(np.concatenate([change[:n_logits], np.abs(change[n_logits:])]).argmax())
    if most < n_logits:
        return f"favour {found.output_names[most]} ({change[most]:+.2f})"
    return f"move {found.output_names[most]} by {change[most]:+.2f}"


def _rules(found: Explanation) -> Iterator[str]:
    forest, shares = found.policy.forest, found.attribution.leaf_shares
    leaves = forest.leaves - (shares * forest.leaves).sum(axis=1, keepdims=True)
    leaves = found.policy.head.preferences(leaves)
    weights = shares[..., 0] * (leaves**2).mean(axis=2)
    for tree in np.argsort(-weights.sum(axis=1))[:_N_TREES]:
        size = np.sqrt(weights[tree].sum())
        yield f"\nTree {tree} of {len(forest):,}, of size {size:.3f}. Its weightiest leaves:"
        for leaf in np.argsort(-weights[tree])[:_N_RULES]:
            if not weights[tree, leaf]:
                continue
            answers = map(int, f"{leaf:0{forest.depth}b}")
            tests = zip(forest.columns[tree], answers, forest.thresholds[tree], strict=True)
            yield "  If  " + "\n  and ".join(_conditions(tests, found))
            share = shares[tree, leaf, 0]
            yield f"      ({share:.0%} of the steps) then {_push(found, leaves[tree, leaf])}"


def _conditions(tests: Iterable[tuple[np.void, int, float]], found: Explanation) -> Iterator[str]:
    """One per column, however many tests it has."""
    ranges: dict[str, tuple[float, float]] = {}
    names = found.feature_names
    flags = {names[x] for own, _ in found.policy.features.categories.values() for x in own}
    for column, passed, threshold in tests:
        low, high = ranges.get(name := column_name(column, names), (-np.inf, np.inf))
        ranges[name] = (max(low, threshold), high) if passed else (low, min(high, threshold))
    for name, (low, high) in ranges.items():
        if name in flags and (low >= 0 or high < 1):
            yield name if low >= 0 else "!=".join(name.rsplit("==", 1))
        elif low > -np.inf:
            yield f"{low:.4g} < {name} <= {high:.4g}" if high < np.inf else f"{name} > {low:.4g}"
        elif high < np.inf:
            yield f"{name} <= {high:.4g}"
