"""One look for every figure, and the simple ones. No display is needed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zoo.storage.atomic import atomic_write

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#009E73", "#D55E00", "#0072B2", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "text.parse_math": False,  # a name may hold a dollar sign
    "pdf.fonttype": 42,
}


@contextmanager
def new_figure(width: float, height: float, *paths: Path) -> Iterator[Figure]:
    """Yield a figure, and then save it in the formats that the paths' suffixes name."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width, height), layout="constrained")
        yield figure
        for path in paths:
            with atomic_write(path) as file:
                figure.savefig(file, format=path.suffix[1:], dpi=180)


def bar_chart(path: Path, title: str, values: Mapping[str, float], label: str) -> None:
    with new_figure(6.5, 1 + 0.22 * len(values), path) as figure:
        axes = figure.subplots()
        axes.barh(
            range(len(values)), list(values.values()), color=COLOURS[0], tick_label=list(values)
        )
        axes.set(title=title, xlabel=label, ylim=(len(values) - 0.4, -0.6))
        axes.grid(visible=False, axis="y")


def trial_history(
    path: Path,
    title: str,
    finished: Mapping[int, float],
    pruned: Mapping[int, float],
    current: float | None,
) -> None:
    with new_figure(5.5, 3.3, path) as figure:
        axes = figure.subplots()
        numbers, scores = list(finished), list(finished.values())
        axes.scatter(numbers, scores, 16, color=COLOURS[0], label="finished")
        axes.step(
            numbers,
            np.maximum.accumulate(scores),
            color=COLOURS[0],
            where="post",
            label="best so far",
        )
        if pruned:
            axes.scatter(
                list(pruned),
                list(pruned.values()),
                16,
                color=COLOURS[7],
                marker="x",
                label="pruned",
            )
        if current is not None:
            axes.axhline(current, color=COLOURS[1], linestyle="--", label="current settings")
        axes.set(title=title, xlabel="trial", ylabel="score")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside lower center", ncols=4)


def score_by_size(
    path: Path,
    title: str,
    points: Mapping[int, tuple[float, float, float]],
    levels: Mapping[str, float],
    chosen: int,
) -> None:
    """`points` are each size's mean, with its interval's two ends."""
    sizes, (means, lows, highs) = list(points), np.transpose(list(points.values()))
    with new_figure(5.5, 3.3, path) as figure:
        axes = figure.subplots()
        errors = np.maximum([means - lows, highs - means], 0)
        axes.errorbar(sizes, means, errors, marker="o", color=COLOURS[0], label="tree")
        axes.scatter([chosen], [points[chosen][0]], 160, "none", edgecolors="black", label="kept")
        for (name, level), colour, style in zip(
            levels.items(), COLOURS[1:], ("-", ":", "--"), strict=False
        ):
            axes.axhline(level, color=colour, linestyle=style, linewidth=1, label=name)
        axes.set_xscale("log", base=2)
        axes.set_xticks(sizes, map(str, sizes))
        axes.set(title=title, xlabel="leaves", ylabel="score")
        figure.legend(loc="outside lower center", ncols=5, columnspacing=1)
