"""A forest or a small tree as one C99 file. It adds in the engine's order, so outputs are equal."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from zoo.errors import ZooError
from zoo.export.interface import Interface, comment, identifiers, interface_of
from zoo.export.tree_sources import CWriter, Element, elements_of
from zoo.policies.encodings import Codes, Flags, Numbers
from zoo.policies.image_features import BANDS, GRID, N_PLANE_FEATURES
from zoo.spaces import choice_sizes
from zoo.storage.atomic import write_text

_MOST_NAMED_VALUES = 64
_BYTES_PER_OPERATION = 16  # of code, for each operator or bracket in the source


def export_c(agent: Any, path: str | Path, env: Any = None, prefix: str = "zoo") -> int:
    """Write an agent, a model or a model file. Returns about the most bytes that it compiles to.

    :param prefix: Begins every name in the file, so that several agents fit in one program.
    """
    with interface_of(agent, env) as given:
        file = CFile(given, prefix)
    write_text(Path(path), file.text)
    return file.compiled_bytes


class CFile:
    """`text` is the source, and `compiled_bytes` its tables with an allowance for its code."""

    def __init__(self, given: Interface, prefix: str = "zoo") -> None:
        policy, name = given.model.policy, type(given.model).__name__
        if not getattr(policy, "source_form", None):
            raise ZooError(f"only forests and trees export to C; use --format onnx for {name}")
        if given.normalizer:
            raise ZooError("its observations are normalised, so it exports to ONNX only")
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,30}", prefix):
            raise ZooError(f"the prefix {prefix!r} is no C name")
        self._prefix, self.compiled_bytes = prefix, 0
        frame, elements = _Frame(given), elements_of(policy.head)
        value_type = _value_type(given, frame.origins)
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("zoo.export"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        is_tree, bounded = policy.source_form == "tree", partial(_bounded, prefix)
        self.text = templates.get_template(f"{policy.source_form}.c.j2").render(
            p=prefix,
            P=prefix.upper(),
            policy=policy,
            title=comment(given.title),
            layout=comment("; ".join(f"{k or 'shape'} {x.shape}" for k, x in given.parts.items())),
            enums=_enums(given, prefix.upper(), elements),
            observation_size=frame.n_values,
            history=given.n_frames - 1,
            is_masked=given.is_masked,
            categories=frame.categories,
            value_type=value_type,
            origin_type="long double" if value_type == "long double" else "double",
            action_type="double" if policy.head.n_means else "long",
            elements=elements,
            has_numbers=bool(policy.head.n_means),
            has_whole_numbers=any(each.is_whole for each in elements),
            frame=frame,
            grid=GRID,
            bands=BANDS,
            rounded="" if policy.features.exact_changes else "(float)",
            table=self._table,
            bounded=bounded,
            writer=is_tree and CWriter(given, prefix, frame.place, bounded),
        )
        code = re.sub(r"(?s)/\*.*?\*/|\[\] = \{\n.*?\}", "", self.text)
        self.compiled_bytes += _BYTES_PER_OPERATION * len(re.findall(r"[-+*/<>=\[]+", code))

    def _table(self, name: str, values: Any, kind: str | None = None) -> str:
        array = np.asarray(values, object if kind else None).ravel()
        if kind:
            items, size = [f"{each!r}{'.0' * (type(each) is int)}L" for each in array], 8
            items = items if kind == "long double" else [each[:-1] for each in items]
        elif array.dtype == np.float32:
            largest = np.finfo(np.float32).max  # a test that nothing passes has no finite threshold
            items = [f"{x:#.9g}f" if x else "0" for x in array.clip(-largest, largest).tolist()]
            kind, size = "float", 4
        elif array.dtype.kind == "f":
            items, kind, size = list(map(repr, array.tolist())), "double", 8
        else:
            size = next(n for n in (2, 4, 8) if np.abs(array).max() < 2 ** (8 * n - 1))
            kind, size = ("long", 8) if name == "plane" else (f"int_least{8 * size}_t", size)
            items = list(map(repr, array.tolist()))
        self.compiled_bytes += size * len(items)
        lines = (",".join(items[first : first + 8]) for first in range(0, len(items), 8))
        return f"static const {kind} {self._prefix}_{name}[] = {{\n" + ",\n".join(lines) + "\n};"


class _Frame:
    """The encodings as tables that turn one flat observation into one frame's features.

    `place` maps the policy's features to the C array, which has a whole frame's after another's.
    """

    def __init__(self, given: Interface) -> None:
        self.numbers, self.flags, self.planes = list[Any](), list[Any](), list[Any]()
        self.origins, self.categories = list[float](), list[tuple[int, int, int]]()
        self.n_features, self.n_values, spans = 0, 0, []
        for key, part in given.model.policy.features.parts.items():
            sources, encoding = given.offsets[key] + given.places(key), part.encoding
            features = self.n_features + np.arange(len(encoding))
            match encoding:
                case Numbers(origin=origin):
                    self.numbers += zip(features, sources.flat, strict=True)
                    self.origins += [0] * len(features) if origin is None else origin.tolist()
                case Flags():
                    flags = (features, sources.ravel()[encoding.sources], encoding.values)
                    self.flags += zip(*flags, strict=True)
                case _:
                    axis = encoding.channel_axis
                    planes = sources[None] if axis is None else np.moveaxis(sources, axis, 0)
                    for first, plane in zip(features[::N_PLANE_FEATURES], planes, strict=True):
                        steps = (plane[1, 0] - plane[0, 0], plane[0, 1] - plane[0, 0])
                        self.planes.append((first, plane[0, 0], *plane.shape, *steps))
            if isinstance(encoding, Flags | Codes):
                starts = np.ravel(given.parts[key].start)
                lasts = starts + choice_sizes(given.parts[key]) - 1
                self.categories += zip(sources.flat, starts, lasts, strict=True)
            spans.append((features, len(part.windows)))
            self.n_features, self.n_values = (
                self.n_features + len(features),
                self.n_values + sources.size,
            )
        self.place = np.concatenate(
            [span + age * self.n_features for span, n_frames in spans for age in range(n_frames)]
        )


def _value_type(given: Interface, origins: list[float]) -> str:
    if any(type(origin) is int and abs(origin) >= 2**52 for origin in origins):
        return "long double"  # it holds any 64-bit whole number on x86 and on Linux for Arm
    for dtype, name in ((np.uint8, "unsigned char"), (np.float32, "float")):
        if all(np.can_cast(part.dtype, dtype) for part in given.parts.values()):
            return name
    return "double"


def _enums(given: Interface, prefix: str, elements: list[Element]) -> dict[str, dict[str, int]]:
    """Offsets by name: of each part, and of the values that have a name of their own."""
    assert given.names
    inputs = {key: offset for key, offset in given.offsets.items() if key is not None}
    generic = given.model.policy.features.names
    for source, name, plain in zip(given.sources(), given.names.features, generic, strict=True):
        is_own = name != plain and not re.fullmatch(r"ram\[\d+\]", name)
        if source and not source.age and source.category is None and is_own:
            inputs[name] = given.offsets[source.key] + source.offset
    parts, first = dict[str, int](), 0
    for key, part in given.model.policy.head.parts.items():
        parts |= {key: first} if key else {}
        first += int(np.prod(part.space.shape))
    options = {}
    if len(elements) == 1 and len(elements[0].outputs) in range(2, _MOST_NAMED_VALUES + 1):
        options = {x: int(elements[0].offset) + k for k, x in enumerate(given.names.outputs)}

    def named(kind: str, values: dict[str, int]) -> dict[str, int]:
        names = (f"{prefix}_{kind}_{name.upper()}" for name in identifiers(values))
        return dict(zip(names, values.values(), strict=True))

    return {
        "where each input is in an observation": named("IN", inputs),
        "where each part is in an action": named("OUT", parts),
        "the actions": named("DO", options),
    }


def _bounded(prefix: str, element: Element, value: str) -> str:
    clipped = f"{prefix}_clip({value}, {element.low!r}, {element.high!r})"
    return f"{prefix}_round({clipped})" if element.is_whole else clipped
