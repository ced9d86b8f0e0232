"""An explanation as a folder of files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from zoo.reports.explaining import Explanation
from zoo.reports.explanation_page import page
from zoo.reports.explanation_plots import draw_explanation
from zoo.reports.explanation_text import report_lines
from zoo.reports.reasons import pushes, pushes_by_field
from zoo.reports.tables import write_csv
from zoo.storage.atomic import atomic_write, write_text

_ARRAYS = (
    "feature_names",
    "output_names",
    "base",
    "episodes",
    "actions",
    "outputs",
    "contributions",
)


def write_explanation(found: Explanation, folder: str | Path) -> None:
    """`report.html`, `report.txt`, `decisions.csv`, `contributions.npz` and the PNG plots."""
    folder = Path(folder)
    write_text(folder / "report.txt", "\n".join(report_lines(found)) + "\n")
    write_csv(folder / "decisions.csv", list(_decisions(found)))
    with atomic_write(folder / "contributions.npz") as file:
        np.savez(file, **{name: getattr(found, name) for name in _ARRAYS})
    draw_explanation(found, folder)
    write_text(folder / "report.html", page(found, folder / "effects.png"))


def _decisions(found: Explanation) -> Iterator[dict[str, object]]:
    for step, action in enumerate(found.actions[found.episodes == 0]):
        leading, _, by_feature = pushes(found, step)
        row = {
            "step": step,
            "action": action.tolist(),
            "leading output": found.output_names[leading],
        }
        for rank, (name, push) in enumerate(pushes_by_field(found, by_feature, 3).items(), 1):
            row |= {f"feature {rank}": name, f"push {rank}": round(push, 4)}
        yield row
