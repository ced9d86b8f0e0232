"""Learning curves: a panel per env, and a line per experiment with a band over its seeds."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.ticker import EngFormatter

from zoo.figures import COLOURS, new_figure
from zoo.maths.statistics import bootstrap_interval
from zoo.reports.records import Groups, RunRecord

Axis = Literal["steps", "time", "episodes"]
_POINTS = 200
_AXIS_LABELS = {"steps": "environment steps", "time": "wall-clock time (s)", "episodes": "episodes"}
_TRAINING_COLUMNS = {"reward": "r", "length": "l", "success": "is_success"}
_EVALUATION_ARRAYS = {"reward": "results", "length": "ep_lengths", "success": "successes"}
_METRIC_LABELS = {"reward": "score", "length": "episode length", "success": "success rate"}


@dataclass(frozen=True)
class CurveOptions:
    source: Literal["training", "evaluation"] = "training"
    metric: Literal["reward", "length", "success"] = "reward"
    window: int | None = None  # episodes to average; None is a twentieth of a run's, up to 100


def run_curve(record: RunRecord, axis: Axis, options: CurveOptions) -> np.ndarray:
    """x and y as two rows, with no columns if the run did not record the metric."""
    episodes = record.episodes
    along = {
        "steps": episodes["steps"],
        "time": episodes["t"],
        "episodes": 1 + np.arange(len(episodes)),
    }
    if options.source == "training":
        if (column := _TRAINING_COLUMNS[options.metric]) not in episodes:
            return np.empty((2, 0))
        window = options.window or min(100, max(1, len(episodes) // 20))
        smooth = episodes[column].astype(float).rolling(window, min_periods=1).mean()
        first = min(window, len(episodes)) // 5  # before that, a point is little but noise
        return np.array([along[axis], smooth], float)[:, first:]
    values = record.evaluations.get(_EVALUATION_ARRAYS[options.metric])
    if values is None or (axis != "steps" and episodes.empty):
        return np.empty((2, 0))
    steps = record.evaluations["timesteps"]
    x = steps if axis == "steps" else np.interp(steps, along["steps"], along[axis])
    return np.array([x, values.mean(axis=1)], float)


def draw_curves(groups: Groups, axis: Axis, options: CurveOptions, *paths: Path) -> bool:
    """Returns whether there was anything to draw. A run that ends early keeps its last value."""
    labels = list(dict.fromkeys(label for by_label in groups.values() for label in by_label))
    panels = {}
    for env, by_label in groups.items():
        lines = {
            label: [curve for each in runs if (curve := run_curve(each, axis, options)).size]
            for label, runs in by_label.items()
        }
        if any(lines.values()):
            panels[env] = {label: curves for label, curves in lines.items() if curves}
    if not panels:
        return False
    n_columns = math.ceil(len(panels) / math.ceil(len(panels) / 4))
    n_rows, width = math.ceil(len(panels) / n_columns), max(5, 3.1 * n_columns)
    per_line = max(1, min(len(labels), int(width / (0.6 + 0.07 * max(map(len, labels))))))
    with new_figure(
        width, 2.6 * n_rows + 0.3 * math.ceil(len(labels) / per_line), *paths
    ) as figure:
        handles = {}
        for place, (env, lines) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(n_rows, n_columns, place)
            for label, curves in lines.items():
                x = np.linspace(
                    min(c[0, 0] for c in curves), max(c[0, -1] for c in curves), _POINTS
                )
                y = np.array([np.interp(x, *curve) for curve in curves])
                style, colour = divmod(labels.index(label), len(COLOURS))
                [handles[label]] = axes.plot(
                    x,
                    y.mean(axis=0),
                    ("-", "--", ":", "-.")[style % 4],
                    color=COLOURS[colour],
                    linewidth=1.4,
                    marker="o" if x[0] == x[-1] else "",
                )
                axes.fill_between(
                    x, *bootstrap_interval(y), color=COLOURS[colour], alpha=0.2, linewidth=0
                )
            axes.set(title=env, xlabel=_AXIS_LABELS[axis], xlim=(0, None))
            if axis != "time":
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            if (place - 1) % n_columns == 0:
                axes.set_ylabel(f"{options.source} {_METRIC_LABELS[options.metric]}")
        figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=per_line)
    return True
