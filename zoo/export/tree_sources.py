"""A small tree's rules in Python and in C."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from zoo.errors import ZooError
from zoo.export.interface import Interface, Source, comment, identifiers
from zoo.policies.heads import Head
from zoo.policies.rule_writing import RuleWriter, number
from zoo.spaces import NESTED_SPACES, Key, Space, parts_of
from zoo.trees.rules import Leaf, formulas_of

_OWN_NAMES = "observation history mask action action_masks act x i first_legal clip float int len"
_C_NAMES = (
    "auto case char const default do double enum extern goto inline long register restrict short "
    "signed sizeof static struct switch typedef union unsigned void volatile bool true false linux "
    "unix asm typeof min max round next sum abs value order"
)


class Element(NamedTuple):
    """One value of an action: a choice among `outputs`, or a number."""

    outputs: range
    is_choice: bool
    offset: float
    scale: float = 0
    low: float = 0
    high: float = 0
    is_whole: bool = False


def elements_of(head: Head) -> list[Element]:
    """In the order of the action's parts, and row-major within each."""
    found = []
    for space, columns, offset, scale in head.parts.values():
        for place, column in enumerate(range(columns.start, columns.stop)):
            if scale is None:
                options = range(*head.bounds[column : column + 2])
                found.append(Element(options, True, int(offset.flat[place])))
                continue
            first = head.n_logits + column - head.n_choices
            numbers = (float(np.ravel(x)[place]) for x in (offset, scale, space.low, space.high))
            found.append(Element(range(first, first + 1), False, *numbers, space.dtype.kind != "f"))  # type: ignore[call-arg, arg-type]
    return found


class _SourceWriter(RuleWriter):
    """Gives each input that the tree uses a variable. A category's flags share one."""

    def __init__(self, given: Interface, taken: str = "") -> None:
        assert given.names
        super().__init__(given.model.policy, *given.names)
        self._given, self._sources = given, given.sources()
        self._elements = elements_of(self.policy.head)
        used = sorted({index for each in formulas_of(self.policy.tree) for index in each.features})
        self._inputs = {self._input(index): index for index in used}
        labels = (self._label(index) for index in self._inputs.values())
        names = identifiers(labels, f"{_OWN_NAMES} {_C_NAMES} {taken}".split())
        self._variables = dict(zip(self._inputs, names, strict=True))

    def feature(self, index: int) -> str:
        source, variable = self._sources[index], self._variables[self._input(index)]
        is_flag = source and source.category is not None
        return f"({variable} == {source.category})" if source and is_flag else variable

    def _input(self, index: int) -> Source | int:
        source = self._sources[index]
        return source._replace(category=None) if source else index

    def _label(self, index: int) -> str:
        name, source = self.feature_names[index], self._sources[index]
        return name.rpartition("==")[0] if source and source.category is not None else name

    def _orders(self, leaf: Leaf) -> dict[range, list[int]]:
        choices = sorted((x.outputs for x in self._elements if x.is_choice), key=lambda x: x.start)
        return dict(zip(choices, self.rankings(leaf), strict=True))

    def _value(self, source: Source) -> str:
        if source.age:
            return f"{self._read(source, source.age - 1)} - {self._read(source, source.age)}"
        return self._read(source, 0)

    def _read(self, source: Source, age: int) -> str:
        raise NotImplementedError


class CWriter(_SourceWriter):
    opening, next_test, otherwise, closing = "if ({}) {{", "}} else if ({}) {{", "} else {", "}"

    def __init__(self, given: Interface, prefix: str, place: np.ndarray, bounded: Any) -> None:
        own = "value action act clip round features first_legal is_valid"
        super().__init__(given, " ".join(f"{prefix}_{name}" for name in own.split()))
        self._prefix, self._place, self._bounded = prefix, place, bounded
        self.needs_all_features = any(isinstance(each, int) for each in self._inputs)

    def body(self) -> Iterator[str]:
        for source, variable in self._variables.items():
            value = f"x[{self._place[source]}]" if isinstance(source, int) else self._value(source)
            yield f"const double {variable} = {value};"
        yield from self.lines()

    def membership(self, first_flag: int, values: list[int], is_in: bool) -> str:
        variable = self._variables[self._input(first_flag)]
        operator, joint = ("==", " || ") if is_in else ("!=", " && ")
        return joint.join(f"{variable} {operator} {value}" for value in values) or str(
            int(not is_in)
        )

    def leaf(self, leaf: Leaf) -> Iterator[str]:
        orders = self._orders(leaf)
        for index, element in enumerate(self._elements):
            first = element.outputs.start
            if not element.is_choice:
                value, named = self._bounded(element, self.formula(leaf.outputs[first])), first
            elif not self._given.is_masked:
                named = orders[element.outputs][0]
                value = str(int(element.offset) + named - first)
            else:
                order = _whole_order(orders[element.outputs], element)
                value = f"{self._prefix}_first_legal(mask, (const short[]){{{str(order)[1:-1]}}})"
                value, named = value + _plus(int(element.offset) - first), order[0]
            yield f"action[{index}] = {value}; /* {comment(self.action_names[named])} */"

    def number(self, value: float) -> str:
        return number(value) if abs(value) < 2**31 else repr(float(value))

    def _read(self, source: Source, age: int) -> str:
        offset, n_values = self._given.offsets[source.key] + source.offset, self._n_values()
        before = (self._given.n_frames - 1 - age) * n_values
        value = f"history[{before + offset}]" if age else f"observation[{offset}]"
        if source.origin:
            return f"(double)({value}{_plus(-source.origin)})"
        return f"(double){value}" if source.age else value

    def _n_values(self) -> int:
        return sum(int(np.prod(part.shape)) for part in self._given.parts.values())


class PythonWriter(_SourceWriter):
    def module(self) -> str:
        given, lines = self._given, list[str]()
        if any(isinstance(each, int) for each in self._inputs):
            raise ZooError("a tree that looks at pictures exports to C or ONNX, not Python")
        parameters = ["observation", *["history=()"] * (given.n_frames > 1)]
        parameters += ["action_masks=None"] * given.is_masked
        lines += [f'"""{comment(given.title)}, exported by Forest Zoo."""', "", ""]
        lines += [f"def act({', '.join(parameters)}):"]
        if given.n_frames > 1:
            lines += ['    """`history` is this episode\'s earlier observations, oldest first."""']
        for source, variable in self._variables.items():
            assert isinstance(source, Source)
            lines += [f"    {variable} = {self._value(source)}"]
        if self._variables:
            lines += [f"    if any(x - x != 0 for x in ({', '.join(self._variables.values())},)):"]
            lines += ['        raise ValueError("the observation holds a NaN or an infinity")']
        lines += [f"    {line}" for line in self.lines()]
        lines += _FIRST_LEGAL * given.is_masked + _CLIP * bool(self.policy.head.n_means)
        return "\n".join(lines) + "\n"

    def membership(self, first_flag: int, values: list[int], is_in: bool) -> str:
        variable = self._variables[self._input(first_flag)]
        if len(values) == 1:
            return f"{variable} {'==' if is_in else '!='} {values[0]}"
        return f"{variable} {'in' if is_in else 'not in'} {tuple(values)}"

    def leaf(self, leaf: Leaf) -> Iterator[str]:
        orders, values, named = self._orders(leaf), [], []
        for element in self._elements:
            first = element.outputs.start
            if not element.is_choice:
                bounds = f"{float(element.low)!r}, {float(element.high)!r}"
                value = f"clip({self.formula(leaf.outputs[first])}, {bounds})"
                values.append(f"round({value})" if element.is_whole else value)
                continue
            order, shift = orders[element.outputs], int(element.offset) - first
            named.append(comment(self.action_names[order[0]]))
            if self._given.is_masked:
                values.append(
                    f"first_legal(action_masks, {_whole_order(order, element)}){_plus(shift)}"
                )
            else:
                values.append(str(order[0] + shift))
        action = _literal(self.policy.action_space, iter(values))
        yield f"return {action}" + (f"  # {', '.join(named)}" if named else "")

    def _read(self, source: Source, age: int) -> str:
        position = np.unravel_index(source.offset, self._given.parts[source.key].shape)
        path = (*_path(self._given.space, source.key), *map(int, position))
        value = (f"history[-{age}]" if age else "observation") + "".join(f"[{x!r}]" for x in path)
        value = f"{value} if len(history) >= {age} else 0" if age else value
        if not source.origin:
            return f"float({value})"
        return f"({type(source.origin).__name__}({value}){_plus(-source.origin)})"


_FIRST_LEGAL = [
    "",
    "",
    "def first_legal(action_masks, order):",
    "    for option in order:",
    "        if action_masks is None or action_masks[option]:",
    "            return option",
    '    raise ValueError("the action mask allows nothing")',
]
_CLIP = ["", "", "def clip(value, low, high):", "    return min(max(value, low), high)"]


def _whole_order(order: list[int], element: Element) -> list[int]:
    return [*order, *(option for option in element.outputs if option not in order)]


def _plus(value: float) -> str:
    return f" {'-' if value < 0 else '+'} {abs(value)!r}" if value else ""


def _path(space: Any, key: Key, path: Key = None) -> tuple[Any, ...]:
    """The indices that lead to a part."""
    if not isinstance(space, NESTED_SPACES):
        return ()
    children = space.spaces.items() if isinstance(space.spaces, dict) else enumerate(space.spaces)
    for name, child in children:
        child_path = str(name) if path is None else f"{path}/{name}"
        if key in parts_of(child, child_path):
            return (name, *_path(child, key, child_path))
    raise KeyError(key)


def _literal(space: Space, values: Iterator[str]) -> str:
    """An action in lists, dicts and tuples."""

    def nested(shape: tuple[int, ...]) -> str:
        return (
            f"[{', '.join(nested(shape[1:]) for _ in range(shape[0]))}]" if shape else next(values)
        )

    if not isinstance(space, NESTED_SPACES):
        return nested(space.shape or ())
    if isinstance(space.spaces, dict):
        return (
            "{" + ", ".join(f"{k!r}: {_literal(x, values)}" for k, x in space.spaces.items()) + "}"
        )
    return "(" + "".join(f"{_literal(child, values)}, " for child in space.spaces).rstrip() + ")"
