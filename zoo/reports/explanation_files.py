"""An explanation as text, plots and arrays."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from zoo.policies.heads import CategoricalHead
from zoo.policies.image_features import GRID
from zoo.reports.explaining import N_SHOWN, Effect, Explanation, preferences
from zoo.reports.figures import COLOURS, bar_chart, new_figure
from zoo.reports.naming import column_name
from zoo.reports.tables import write_csv
from zoo.storage.atomic import atomic_write, write_text

_N_TREES, _N_RULES, _N_LINES, _N_STEPS_DRAWN = 3, 3, 8, 200
_SIZE_LABEL = "root-mean-square contribution to the outputs"
_PLACE_IN_IMAGE = re.compile(r"\.cell\[(\d),(\d)\]|\((columns|rows) (\d):(\d)/")
_BY_STEP = ("episodes", "actions", "outputs", "contributions")
_PLOTS = ("features", "pairs", "effects", "map", "episode")


def write_explanation(found: Explanation, folder: str | Path) -> None:
    """`report.txt`, `decisions.csv`, `contributions.npz` and the PNG plots."""
    folder, importance = Path(folder), found.importance
    ranked = [index for index in np.argsort(-importance)[:N_SHOWN] if importance[index] > 1e-9]
    features = {found.feature_names[index]: float(importance[index]) for index in ranked}
    write_text(folder / "report.txt", "\n".join(_report(found, features)) + "\n")
    write_csv(folder / "decisions.csv", list(_decisions(found)))
    with atomic_write(folder / "contributions.npz") as file:
        names = ("feature_names", "output_names", "base", *_BY_STEP)
        np.savez(file, **{name: getattr(found, name) for name in names})
    for name in _PLOTS:  # an earlier agent's must not pass for this one's
        (folder / f"{name}.png").unlink(missing_ok=True)
    if not features:
        return
    bar_chart(folder / "features.png", "Features, alone and in pairs", features, _SIZE_LABEL)
    if pairs := {each.name: each.size for each in found.effects if each.is_pair}:
        bar_chart(folder / "pairs.png", "Pairs", pairs, _SIZE_LABEL)
    _draw_effects(found, folder / "effects.png")
    _draw_episode(found, ranked, folder / "episode.png")
    _draw_map(found, importance, folder / "map.png")


def _report(found: Explanation, features: dict[str, float]) -> Iterator[str]:
    forest = found.policy.forest
    yield f"{found.title}: {len(forest):,} trees of depth {forest.depth}"
    played = f"{len(found.outputs):,} steps of {found.episodes[-1] + 1:,} episode(s)"
    yield f"Sizes are the {_SIZE_LABEL}, over {played}."
    yield "\nFeatures that matter, alone and in pairs"
    yield from (f"  {size:7.3f}  {name}" for name, size in list(features.items())[:_N_LINES])
    for heading, is_pair in (
        ("Pairs that the trees compare", True),
        ("Features tested alone", False),
    ):
        if effects := [each for each in found.effects if each.is_pair == is_pair][:_N_LINES]:
            yield f"\n{heading}"
            yield from (
                f"  {each.size:7.3f}  {each.name}: {_tendency(found, each)}" for each in effects
            )
    yield from _rules(found)


def _tendency(found: Explanation, effect: Effect) -> str:
    order = np.argsort(effect.values, kind="stable")
    quarter = max(1, len(order) // 4)
    low, high = (
        effect.contributions[rows].mean(axis=0) for rows in (order[:quarter], order[-quarter:])
    )
    return f"low values {_push(found, low)}, high ones {_push(found, high)}"


def _push(found: Explanation, change: np.ndarray) -> str:
    change = preferences(found.policy, change)
    if isinstance(found.policy.head, CategoricalHead):
        return f"favour {found.output_names[change.argmax()]} ({change.max():+.2f})"
    most = int(np.abs(change).argmax())
    return f"move {found.output_names[most]} by {change[most]:+.2f}"


def _rules(found: Explanation) -> Iterator[str]:
    forest, shares = found.policy.forest, found.attribution.leaf_shares
    leaves = forest.leaves - (shares * forest.leaves).sum(axis=1, keepdims=True)
    weights = shares[..., 0] * (preferences(found.policy, leaves) ** 2).mean(axis=2)
    for tree in np.argsort(-weights.sum(axis=1))[:_N_TREES]:
        yield f"\nTree {tree}, of size {np.sqrt(weights[tree].sum()):.3f}. Its weightiest leaves:"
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
    flags = {name for name in found.policy.features.names if "==" in name}
    for column, passed, threshold in tests:
        low, high = ranges.get(name := column_name(column, names), (-np.inf, np.inf))
        ranges[name] = (max(low, threshold), high) if passed else (low, min(high, threshold))
    for name, (low, high) in ranges.items():
        if name in flags and (low >= 0 or high < 1):
            yield name if low >= 0 else name.replace("==", "!=")
        elif low > -np.inf:
            yield f"{low:.4g} < {name} <= {high:.4g}" if high < np.inf else f"{name} > {low:.4g}"
        elif high < np.inf:
            yield f"{name} <= {high:.4g}"


def _for_the_decision(found: Explanation) -> tuple[np.ndarray, np.ndarray]:
    """At each step of the first episode, the output that stands out and each feature's push."""
    outputs = found.outputs[found.episodes == 0]
    is_choice = isinstance(found.policy.head, CategoricalHead)
    leading = (preferences(found.policy, outputs) if is_choice else np.abs(outputs)).argmax(axis=1)
    pushes = [
        preferences(found.policy, each)[:, output]
        for each, output in zip(found.contributions, leading, strict=False)
    ]
    return leading, np.array(pushes)


def _decisions(found: Explanation) -> Iterator[dict[str, object]]:
    for step, (output, pushes) in enumerate(zip(*_for_the_decision(found), strict=True)):
        row = {
            "step": step,
            "action": found.actions[step].tolist(),
            "leading output": found.output_names[output],
        }
        for rank, feature in enumerate(np.argsort(-np.abs(pushes))[:3], 1):
            row |= {
                f"feature {rank}": found.feature_names[feature],
                f"push {rank}": round(float(pushes[feature]), 4),
            }
        yield row


def _draw_effects(found: Explanation, path: Path) -> None:
    effects, outputs = found.effects[:6], range(min(len(found.output_names), len(COLOURS)))
    n_rows = -(-len(effects) // 2)
    with new_figure(8, 0.4 + 2.1 * n_rows, path) as figure:
        for place, effect in enumerate(effects, 1):
            axes = figure.add_subplot(n_rows, 2, place)
            edges = np.unique(np.quantile(effect.values, np.linspace(0, 1, 25), method="nearest"))
            bins = np.unique(np.searchsorted(edges, effect.values), return_inverse=True)[1]
            counts, pushes = np.bincount(bins), preferences(found.policy, effect.contributions)
            x = np.bincount(bins, effect.values) / counts
            lines = [
                axes.plot(
                    x, np.bincount(bins, pushes[:, output]) / counts, ".-", color=COLOURS[output]
                )[0]
                for output in outputs
            ]
            axes.set(xlabel=effect.name, ylabel="mean contribution" if place % 2 else "")
        figure.legend(lines, found.output_names[: len(lines)], loc="outside upper center", ncols=4)


def _draw_episode(found: Explanation, ranked: list[int], path: Path) -> None:
    leading, pushes = (each[:_N_STEPS_DRAWN] for each in _for_the_decision(found))
    shown = np.column_stack(
        [pushes[:, ranked], pushes.sum(axis=1) - pushes[:, ranked].sum(axis=1)]
    ).T
    limit, n_outputs = np.quantile(np.abs(shown), 0.99) or 1, min(len(found.output_names), 18)
    with new_figure(9, 1.3 + 0.2 * (len(shown) + n_outputs), path) as figure:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[n_outputs, len(shown)])
        top.plot(leading, "s", markersize=2, color=COLOURS[6])
        top.set(
            title="The leading output, and each feature's push on it", ylim=(n_outputs - 0.5, -0.5)
        )
        top.set_yticks(range(n_outputs), found.output_names[:n_outputs])
        image = bottom.imshow(
            shown, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit, interpolation="nearest"
        )
        bottom.set_yticks(
            range(len(shown)), [*(found.feature_names[each] for each in ranked), "all others"]
        )
        bottom.set(xlabel="step")
        bottom.grid(visible=False)
        figure.colorbar(image, ax=bottom, label="contribution")


def _draw_map(found: Explanation, importance: np.ndarray, path: Path) -> None:
    """Importance by RAM address, or by place in the picture; a band's is spread over its cells."""
    heat = np.zeros((8, 16) if found.is_ram else (GRID, GRID))
    for name, size in zip(found.policy.features.names, importance, strict=True):
        if found.is_ram and (named := re.search(r"obs\[(\d+)\]", name)):
            heat.flat[int(named[1]) % heat.size] += size
        elif place := _PLACE_IN_IMAGE.search(name):
            if place[3]:
                band = (heat.T if place[3] == "columns" else heat)[int(place[4]) : int(place[5])]
                band += size / band.size
            else:
                heat[int(place[1]), int(place[2])] += size
    if not heat.any():
        return
    with new_figure(7.5 if found.is_ram else 4.6, 3.8, path) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(heat, "Greens", vmin=0), shrink=0.8, label="importance")
        axes.set(
            title="RAM addresses" if found.is_ram else "Places in the picture", xticks=[], yticks=[]
        )
        for address in range(heat.size) if found.is_ram else ():
            colour = "white" if heat.flat[address] > 0.6 * heat.max() else "black"
            axes.text(
                address % 16,
                address // 16,
                str(address),
                ha="center",
                va="center",
                size=7,
                color=colour,
            )
