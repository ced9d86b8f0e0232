"""The values that people type: `1e6`, `true`, `dict(net_arch=[64], activation_fn=nn.ReLU)`.

Text is parsed and never evaluated. A dotted name stays text until the config decides what it means.
"""

import ast
import re
from collections.abc import Iterable
from typing import Any

from zoo.errors import ZooError

MAX_LENGTH = 10_000
MAX_NESTING = 32
NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_STRUCTURED = ("dict(", "{", "[", "(", "'", '"')


def parse_value(text: str) -> Any:
    """The number, truth value, container or quoted string that `text` spells, or else `text`."""
    text = text.strip()
    if len(text) > MAX_LENGTH:
        raise ZooError(f"a value is longer than {MAX_LENGTH:,} characters")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        if NUMBER.fullmatch(text):
            return float(text) if re.search("[.eE]", text) else int(text)
        if text.startswith(_STRUCTURED):
            return _convert(ast.parse(text, mode="eval").body, MAX_NESTING)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ZooError(f"cannot read {text[:80]!r}: {reason}") from None
    return text


def parse_assignments(items: Iterable[str]) -> dict[str, Any]:
    """`key:value` arguments, split at the first colon."""
    parsed = {}
    for item in items:
        key, colon, text = item.partition(":")
        if not colon or not key.strip() or not text.strip():
            raise ZooError(f"expected key:value, got {item!r}")
        parsed[key.strip()] = parse_value(text)
    return parsed


def _convert(node: ast.expr, depth_left: int) -> Any:
    if depth_left < 0:
        raise ZooError(f"it is nested deeper than {MAX_NESTING} levels")

    def each(nodes: Iterable[Any]) -> list[Any]:
        return [_convert(child, depth_left - 1) for child in nodes]

    match node:
        case ast.Constant(value=None | bool() | int() | float() | str() as value):
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd(), ast.Constant(int() | float())):
            return ast.literal_eval(node)
        case ast.List(items):
            return each(items)
        case ast.Tuple(items):
            return tuple(each(items))
        case ast.Dict(keys, values) if None not in keys:
            return dict(zip(each(keys), each(values), strict=True))
        case ast.Call(ast.Name("dict"), [], keywords) if all(keyword.arg for keyword in keywords):
            return {item.arg: _convert(item.value, depth_left - 1) for item in keywords}
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
            return _WORDS.get(name.lower(), name)
    raise ZooError("only literals, dict(...) and class names are allowed")
