"""Finding, reading and writing hyperparameter files."""

import re
import runpy
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from zoo.config.literals import MAX_NESTING
from zoo.errors import ZooError
from zoo.storage.atomic import write_text
from zoo.storage.names import dotted_name, import_name

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000  # with aliases expanded
_EXPONENT = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$")
_TAG = "tag:yaml.org,2002:"


def shipped_folder(name: str) -> Path:
    """A data folder: inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def read_hyperparams(source: str | Path) -> dict[str, Any]:
    """Entries by env id, from YAML, or from the `hyperparams` of a `.py` file or a module."""
    path = Path(source)
    if path.suffix in (".yml", ".yaml") or (path.is_file() and path.suffix != ".py"):
        entries = read_yaml(path)
    elif path.is_file():
        entries = runpy.run_path(str(path)).get("hyperparams")
    elif path.suffix != ".py" and all(part.isidentifier() for part in str(source).split(".")):
        entries = import_name(f"{source}:hyperparams")
    else:
        raise ZooError(f"cannot read {source}: no such file")
    if not isinstance(entries, dict) or not entries:
        raise ZooError(f"{source} should map env ids to their hyperparameters")
    return entries


def read_yaml(path: Path) -> Any:
    """Plain data. `1e6` is a number, and a repeated key is an error."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ZooError(f"it is larger than {MAX_BYTES >> 20} MiB")
        return yaml.load(content, _Loader)  # a SafeLoader
    except OSError as error:
        raise ZooError(f"cannot read {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ZooError(f"cannot read {path}, line {line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise ZooError(f"cannot read {path}: {error}") from error


def write_yaml(path: Path, data: Any) -> None:
    write_text(path, yaml.dump(plain(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True))


def write_entry(path: Path, env_id: str, entry: dict[str, Any]) -> None:
    """A hyperparameter file of one entry."""
    write_yaml(path, {env_id: with_tuples_as_text(entry)})


def with_tuples_as_text(entry: dict[str, Any]) -> dict[str, Any]:
    """YAML has no tuples, and the config reads a value with one back from text."""
    return {
        key: repr(value) if _holds_tuple(value) else value for key, value in plain(entry).items()
    }


def _holds_tuple(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_tuple, value.values() if isinstance(value, dict) else value))
    return isinstance(value, tuple)


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Apply the limits while parsing, before any alias is expanded."""
        if self.check_event(yaml.AliasEvent):
            node = super().compose_node(parent, index)
            if node not in self._sizes:
                raise ZooError("an alias refers to the value that contains it")
            return node
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise ZooError(f"it is nested deeper than {MAX_NESTING} levels")
        node = super().compose_node(parent, index)
        self._depth -= 1
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
            children = [child for pair in node.value for child in pair]
        self._sizes[node] = 1 + sum(self._sizes[child] for child in children)
        if self._sizes[node] > MAX_VALUES:
            raise ZooError(f"it holds more than {MAX_VALUES:,} values")
        return node


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in node.value:
        if isinstance(key.value, Hashable) and key.tag != f"{_TAG}merge":
            if key.value in seen:
                problem = f"the key {key.value!r} appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)


def _ordered_dict(loader: _Loader, node: Any) -> dict[str, Any]:
    """RL Zoo saves a run's settings under Python's tag for an OrderedDict."""
    return dict(*loader.construct_sequence(node, deep=True))


def _tuple(loader: _Loader, node: Any) -> tuple[Any, ...]:
    return tuple(loader.construct_sequence(node))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def plain(value: Any) -> Any:
    """What a Python config may hold, as data: classes by name, and other objects by their repr."""
    match value:
        case np.ndarray() | np.generic():
            return value.tolist()
        case None | int() | float() | str():
            return value
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return (list if isinstance(value, list) else tuple)(map(plain, value))
    return dotted_name(value) if hasattr(value, "__qualname__") else str(value)


for _resolver in (_Loader, _Dumper):
    _resolver.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+0123456789."))
_Loader.add_constructor(f"{_TAG}python/object/apply:collections.OrderedDict", _ordered_dict)
_Loader.add_constructor(f"{_TAG}python/tuple", _tuple)
_Loader.add_multi_constructor(f"{_TAG}python/name:", lambda loader, name, node: name)  # as text
