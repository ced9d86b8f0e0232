"""The values that people type: `1e6`, `true`, `dict(net_arch=[64], activation_fn=nn.ReLU)`.

Text is parsed and never evaluated. A dotted name stays text until the config decides what it means.
"""

import ast
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from zoo.errors import ZooError

MAX_LENGTH = 10_000
MAX_NESTING = 32
NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_STRUCTURED = ("dict(", "{", "[", "(", "'", '"')
# Digits after a leading zero are a code, and brackets other than a tuple's are YAML's business.
_SPELLS_A_VALUE = re.compile(
    rf"\s*((?i:true|false|null)|None|NONE|(?![-+]?0\d){NUMBER.pattern}|\([-+\d\s.,e]*\)|'.*'|\".*\")\s*"
)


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


def parsed(value: Any) -> Any:
    """A setting, with the text at its top read as a value, and so too any word or number within."""
    return _within(parse_value(value) if isinstance(value, str) else value, is_top=True)


def as_written(value: Any) -> Any:
    """What `parsed` turns back into `value`: text that would read as something else gets quotes."""
    if isinstance(value, str):
        return repr(value) if _SPELLS_A_VALUE.fullmatch(value) or value == "none" else value
    return _mapped(as_written, value)


def _within(value: Any, is_top: bool = False) -> Any:
    if not isinstance(value, str):
        return _mapped(_within, value)
    if value == "none" and not is_top:
        raise ZooError("""'none' is ambiguous: write null for nothing, or "'none'" for the text""")
    with suppress(ZooError):  # it only looked like a tuple or a quotation
        if not is_top and _SPELLS_A_VALUE.fullmatch(value):
            return parse_value(value)
    return value


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value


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
