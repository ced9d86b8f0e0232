"""A forest as one C99 file. It adds in the same order as the engine, so its outputs are equal."""

import re
import textwrap
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.experiment.agents import Agent
from zoo.export.interface import is_transposed, raw_parts
from zoo.policies import features
from zoo.policies.forest_policy import ForestPolicy
from zoo.policies.heads import GaussianHead
from zoo.policies.image_features import BANDS, N_PLANE_FEATURES
from zoo.storage.atomic import write_text

_C_TYPES = {"uint8": "unsigned char", "float32": "float", "float64": "double", "int64": "long"}


def export_c(agent: Agent, path: str | Path) -> None:
    policy: Any = agent.model.policy
    if not isinstance(policy, ForestPolicy):
        raise ZooError(
            f"only forests export to C; use --format onnx for {type(agent.model).__name__}"
        )
    parts, forest, head = raw_parts(agent), policy.forest, policy.head
    is_box, is_empty = isinstance(head, GaussianHead), not len(forest)
    frame = _Frame(agent, parts)
    columns = np.zeros((1, forest.depth), forest.columns.dtype) if is_empty else forest.columns
    tables = {
        **frame.tables,
        "FIRST": frame.place[columns["first"]].astype(np.int32),
        "SECOND": frame.place[columns["second"]].astype(np.int32),
        "WEIGHT": columns["weight"],
        "THRESHOLD": forest.thresholds,
        "LEAF": forest.leaves,
        "BIAS": forest.bias,
        "SLOPE": forest.slopes,
        "SLOPE_FEATURE": frame.place[: forest.slopes.shape[1]],
        "BAND": BANDS,
    }
    space: Any = policy.action_space
    if isinstance(head, GaussianHead):
        tables |= {"CENTRE": head.centre, "HALF_RANGE": head.half_range}
        tables |= {"LOW": space.low.astype(float), "HIGH": space.high.astype(float)}
    else:
        starts = np.broadcast_to(getattr(space, "start", 0), space.shape)
        tables |= {"BOUND": head.bounds, "START": starts.astype(np.int64)}
    dtypes = [part.dtype for part in parts.values()]
    value_type = next(
        (kind for kind in ("uint8", "float32") if all(np.can_cast(each, kind) for each in dtypes)),
        "float64",
    )
    layout = "; ".join(f"{key or 'shape'} {part.shape}" for key, part in parts.items())
    source = Template(Path(__file__).with_name("forest.c.in").read_text()).substitute(
        title=_comment(f"{type(agent.model).__name__} for {agent.recipe.env_id}"),
        layout=_comment(layout),
        value_type=_C_TYPES[value_type],
        action_type="double" if is_box else "long",
        observation_size=frame.n_values,
        history=policy.n_frames - 1,
        n_outputs=forest.n_outputs,
        action_size=int(np.prod(space.shape)),
        frame_features=frame.n_features,
        n_trees=len(forest),
        depth=forest.depth,
        n_slopes=forest.slopes.shape[1],
        is_box=int(is_box),
        is_whole=int(space.dtype.kind != "f"),
        **frame.counts,
        tables="\n".join(_table(name, np.asarray(array)) for name, array in tables.items()),
    )
    write_text(Path(path), source)


class _Frame:
    """Tables that turn one flat observation into one frame's features.

    `place` maps the policy's features to the C array, which has a whole frame's after another's.
    """

    def __init__(self, agent: Agent, parts: dict[str | None, Any]) -> None:
        policy: Any = agent.model.policy
        numbers: list[tuple[int, int, float]] = []
        flags: list[tuple[int, int, int]] = []
        planes: list[tuple[int, ...]] = []
        spans, self.n_values, self.n_features = [], 0, 0
        for key, part in parts.items():
            layout, first = policy.features.layouts[key], self.n_features
            layout = layout.frame if isinstance(layout, features.Frames) else layout
            sources = self.n_values + np.arange(np.prod(part.shape, dtype=int)).reshape(part.shape)
            sources = sources.transpose(2, 0, 1) if is_transposed(agent, key) else sources
            if isinstance(layout, features.Numbers):
                origins = np.zeros(sources.size) if layout.origin is None else layout.origin.ravel()
                numbers += zip(
                    range(first, first + sources.size), sources.flat, origins, strict=True
                )
                self.n_features += sources.size
            elif isinstance(layout, features.Categories):
                for source, start, size in zip(
                    sources.flat, layout.starts, layout.sizes, strict=True
                ):
                    flags += [
                        (self.n_features + each, source, start + each) for each in range(size)
                    ]
                    self.n_features += size
            else:
                axis = layout.channel_axis
                for plane in sources[None] if axis is None else np.moveaxis(sources, axis, 0):
                    steps = (plane[1, 0] - plane[0, 0], plane[0, 1] - plane[0, 0])
                    planes.append((self.n_features, plane[0, 0], *plane.shape, *steps))
                    self.n_features += N_PLANE_FEATURES
            spans.append(np.arange(first, self.n_features))
            self.n_values += sources.size
        ages = range(policy.n_frames)
        self.place = np.concatenate(
            [span + age * self.n_features for span in spans for age in ages]
        )
        self.counts = {"n_numbers": len(numbers), "n_flags": len(flags), "n_planes": len(planes)}
        self.tables: dict[str, Any] = {
            "NUMBER": np.array([each[:2] for each in numbers], np.int64),
            "ORIGIN": np.array([each[2] for each in numbers], float),
            "FLAG": np.array(flags, np.int64),
            "PLANE": np.array(planes, np.int64),
        }


def _table(name: str, array: np.ndarray) -> str:
    values = array.ravel() if array.size else np.zeros(1, array.dtype)  # C has no empty arrays
    if array.dtype == np.float32:
        largest = np.finfo(np.float32).max  # a test that nothing passes has an infinite threshold
        items = [
            f"{each:#.9g}f" if each else "0" for each in values.clip(-largest, largest).tolist()
        ]
    else:
        items = list(map(repr, values.tolist()))
    lines = (",".join(items[first : first + 8]) for first in range(0, len(items), 8))
    kind = _C_TYPES.get(array.dtype.name, "int_least32_t")
    return f"static const {kind} {name}[] = {{\n" + ",\n".join(lines) + "\n};"


def _comment(text: str) -> str:
    return textwrap.shorten(re.sub(r"[^\w ,;()-]", " ", text, flags=re.ASCII), 500)
