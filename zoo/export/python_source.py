"""A small tree as a Python file with no imports."""

from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.export.interface import interface_of
from zoo.export.tree_sources import PythonWriter
from zoo.storage.atomic import write_text


def export_python(agent: Any, path: str | Path, env: Any = None) -> None:
    """Write `act(observation)`, for an agent, a model or a model file that `distill` made."""
    with interface_of(agent, env) as given:
        if getattr(given.model.policy, "source_form", None) != "tree":
            raise ZooError("only small trees export to Python; make one with `zoo distill`")
        write_text(Path(path), PythonWriter(given).module())
