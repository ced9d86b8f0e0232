"""The table and the curves that compare experiments."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError, unknown_name
from zoo.experiment.runs import find_runs
from zoo.maths.statistics import bootstrap_interval, interquartile_mean, probability_of_improvement
from zoo.reports.curves import Axis, CurveOptions, draw_curves
from zoo.reports.records import Groups, RunRecord, group_by_experiment
from zoo.reports.tables import markdown_table, write_csv
from zoo.storage.atomic import write_text

_LEGEND = (
    "Scores are per run, summarised over seeds. IQM is the mean of their middle half, and the "
    "interval is the mean's 95% bootstrap interval, which is too narrow on a few seeds. P(better) "
    "is the chance that a run beats one of the baseline. Seconds are the mean wall-clock time.\n"
)


def plot(
    folders: Iterable[str | Path] = ("logs",),
    output: str | Path = "logs/report",
    algos: Sequence[str] = (),
    envs: Sequence[str] = (),
    baseline: str | None = None,
    axes: Sequence[Axis] = ("steps", "time"),
    curves: CurveOptions | None = None,
) -> list[dict[str, Any]]:
    """Write the report of the finished runs in log folders. Returns the table's rows."""
    records = [RunRecord(run) for run in find_runs(list(map(Path, folders)), algos, envs)]
    return write_report(records, Path(output), baseline, axes, curves or CurveOptions())


def write_report(
    records: Sequence[RunRecord],
    output: Path,
    baseline: str | None,
    axes: Sequence[Axis],
    curves: CurveOptions,
) -> list[dict[str, Any]]:
    """`results.md`, `results.csv`, and `curves_<axis>` as PNG and PDF."""
    usable = [each for each in records if each.is_finished and each.scores]
    if not usable:
        raise ZooError("none of those runs has finished with a score")
    if baseline and baseline not in (present := {each.run.algo for each in usable}):
        raise unknown_name("baseline", baseline, present)
    groups = group_by_experiment(usable)
    for axis in axes:
        paths = (output / f"curves_{axis}.{suffix}" for suffix in ("png", "pdf"))
        if not draw_curves(groups, axis, curves, *paths) and curves != CurveOptions():
            raise ZooError(f"none of those runs recorded its {curves.source} {curves.metric}")
    rows = score_table(groups, baseline)
    text = f"{markdown_table(rows)}\n{_LEGEND}"
    if len(usable) < len(records):
        text += (
            f"\nLeft out, as unfinished or without a score: {len(records) - len(usable)} runs.\n"
        )
    write_csv(output / "results.csv", rows)
    write_text(output / "results.md", text)
    return rows


def score_table(groups: Groups, baseline: str | None) -> list[dict[str, Any]]:
    """An env's runs are all scored by one measure. The default baseline is `ppo`, or the last."""
    rows = []
    for env, by_label in groups.items():
        every = [run for runs in by_label.values() for run in runs]
        shared = [name for name in every[0].scores if all(name in run.scores for run in every)]
        if not shared:
            raise ZooError(f"the runs on {env} have no kind of score in common")
        scores = {
            label: [run.scores[shared[0]] for run in runs] for label, runs in by_label.items()
        }
        named = [
            label for label, runs in by_label.items() if runs[0].run.algo == (baseline or "ppo")
        ]
        against = named[0] if named else None if baseline else list(by_label)[-1]
        for label, runs in by_label.items():
            low, high = bootstrap_interval(scores[label])
            has_rival = against not in (None, label)
            rows.append(
                {
                    "env": env,
                    "algorithm": label,
                    "seeds": len(runs),
                    "mean": float(np.mean(scores[label])),
                    "IQM": interquartile_mean(scores[label]),
                    "95% low": float(low),
                    "95% high": float(high),
                    "P(better)": probability_of_improvement(scores[label], scores[against])
                    if against and has_rival
                    else None,
                    "baseline": against if has_rival else None,
                    "seconds": float(np.mean([run.seconds for run in runs])),
                    "scored on": shared[0],
                }
            )
    return rows
