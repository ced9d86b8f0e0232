"""An explanation as pictures."""

import re
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from zoo.figures import COLOURS, bar_chart, new_figure
from zoo.policies.image_features import GRID
from zoo.reports.explaining import N_SHOWN, Effect, Explanation
from zoo.reports.explanation_text import SIZE_LABEL
from zoo.reports.reasons import pushes

_N_STEPS_DRAWN, _MOST_OUTPUTS, _MOST_TICKS = 200, 20, 20
_PLACE_IN_IMAGE = re.compile(r"\.cell\[(\d),(\d)\]|\((columns|rows) (\d):(\d)/")
_PLOTS = ("features", "pairs", "effects", "map", "episode")


def draw_explanation(found: Explanation, folder: Path) -> None:
    for name in _PLOTS:  # an earlier agent's must not pass for this one's
        (folder / f"{name}.png").unlink(missing_ok=True)
    fields = [field for field in found.fields[:N_SHOWN] if field.size > 1e-9]
    if not fields:
        return
    marks = {
        True: "",
        False: " (no effect on the score)",
        None: " (not checked)" * bool(found.score),
    }
    sizes = {field.name + marks[field.matters]: field.size for field in fields}
    bar_chart(folder / "features.png", "Fields, alone and in pairs", sizes, SIZE_LABEL)
    if pairs := {each.name: each.size for each in found.effects if each.kind == "pair"}:
        bar_chart(folder / "pairs.png", "Pairs", pairs, SIZE_LABEL)
    if found.effects:
        _draw_effects(found, folder / "effects.png")
    _draw_episode(found, folder / "episode.png")
    _draw_map(found, found.importance, folder / "map.png")


def shown_outputs(found: Explanation) -> list[int]:
    """All of them, or else those played most."""
    head = found.policy.head
    played = found.steps.samples[:, : head.n_choices].astype(int) + head.bounds[:-1]
    counts = np.bincount(played.ravel(), minlength=head.n_outputs)
    counts[head.n_logits :] = len(played)
    return sorted(np.argsort(-counts, kind="stable")[:_MOST_OUTPUTS].tolist())


def _draw_effects(found: Explanation, path: Path) -> None:
    effects, outputs = found.effects[:6], shown_outputs(found)
    palette = (
        COLOURS
        if len(outputs) <= len(COLOURS)
        else matplotlib.colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    )
    names, n_rows = [found.output_names[each] for each in outputs], -(-len(effects) // 2)
    tables = [_means(found, effect, outputs) for effect in effects]
    limit = 1.05 * max(
        np.nanmax(np.abs(means)) for _, means in tables
    )  # one scale, so small looks small
    height = max(2.1, 0.15 * len(outputs) + 0.7)
    with new_figure(8, 0.3 + 0.2 * -(-len(outputs) // 5) + height * n_rows, path) as figure:
        for place, (effect, (x, means)) in enumerate(zip(effects, tables, strict=True), 1):
            axes: Any = figure.add_subplot(n_rows, min(2, len(effects)), place)
            if effect.kind == "category" and len(x) > 2:
                image = axes.imshow(
                    means.T,
                    "RdBu_r",
                    aspect="auto",
                    vmin=-limit,
                    vmax=limit,
                    interpolation="nearest",
                )
                ticks = range(0, len(x), -(-len(x) // _MOST_TICKS * 2) or 1)
                axes.set_xticks(ticks, [f"{x[each]:g}" for each in ticks])
                axes.set_yticks(range(len(names)), names, fontsize=7)
                axes.grid(visible=False)
                figure.colorbar(image, ax=axes, label="mean contribution")
            else:
                _draw_lines_or_bars(axes, x, means, palette)
                axes.set(ylim=(-limit, limit), ylabel="mean contribution")
            axes.set(xlabel=effect.name)
        handles = [matplotlib.patches.Patch(color=colour) for colour in palette[: len(names)]]
        left_out = len(found.output_names) - len(names)
        title = f"the {len(names)} commonest actions" if left_out else None
        figure.legend(handles, names, loc="outside upper center", ncols=5, title=title)


def _draw_lines_or_bars(axes: Any, x: np.ndarray, means: np.ndarray, palette: Any) -> None:
    """A flag has nothing between its two values."""
    width = 0.8 / means.shape[1]
    for output, (column, colour) in enumerate(zip(means.T, palette, strict=False)):
        if len(x) > 2:
            axes.plot(x, column, ".-", color=colour)
        else:
            axes.bar(np.arange(len(x)) - 0.4 + width * (output + 0.5), column, width, color=colour)
            axes.set_xticks(range(len(x)), [f"{each:g}" for each in x])


def _means(found: Explanation, effect: Effect, outputs: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Values of the field, and at each the mean push on the outputs, where those are legal."""
    edges = np.unique(effect.values)
    if effect.kind != "category" and len(edges) > 12:
        edges = np.unique(np.quantile(effect.values, np.linspace(0, 1, 13)[1:], method="nearest"))
    bins = np.unique(np.searchsorted(edges, effect.values), return_inverse=True)[1]
    added, is_legal = found.preferences(effect.contributions), np.ones(effect.contributions.shape)
    if found.steps.masks is not None:
        is_legal[:, : found.policy.head.n_logits] = found.steps.masks
    with np.errstate(invalid="ignore"):
        means = [
            np.bincount(bins, added[:, x]) / np.bincount(bins, is_legal[:, x]) for x in outputs
        ]
    return np.bincount(bins, effect.values) / np.bincount(bins), np.transpose(means)


def _draw_episode(found: Explanation, path: Path) -> None:
    fields = [field for field in found.fields if field.size > 1e-9 and not field.is_group][:N_SHOWN]
    steps = [
        pushes(found, step) for step in range(min(_N_STEPS_DRAWN, (found.episodes == 0).sum()))
    ]
    leading, by_feature = [each[0] for each in steps], np.array([each[2] for each in steps])
    shown = np.array([by_feature[:, field.features].sum(axis=1) for field in fields])
    shown = np.vstack([shown, by_feature.sum(axis=1) - shown.sum(axis=0)])
    outputs, places = np.unique(leading, return_inverse=True)
    limit, n_outputs = np.quantile(np.abs(shown), 0.99) or 1, min(len(outputs), _MOST_OUTPUTS)
    with new_figure(9, 1.3 + 0.2 * (len(shown) + n_outputs), path) as figure:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[n_outputs, len(shown)])
        top.plot(places, "s", markersize=2, color=COLOURS[6])
        top.set(
            title="The leading output, and each field's push on it", ylim=(len(outputs) - 0.5, -0.5)
        )
        top.set_yticks(range(len(outputs)), [found.output_names[each] for each in outputs])
        image = bottom.imshow(
            shown, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit, interpolation="nearest"
        )
        bottom.set_yticks(range(len(shown)), [*(field.name for field in fields), "all others"])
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
