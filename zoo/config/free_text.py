"""Text that a user gave to their own code. It may be a password or a path, and no pattern can tell,
so none of it leaves the machine unless the user allows it by name.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from zoo.config.entries import SEARCH
from zoo.config.files import plain
from zoo.config.literals import parsed

WITHHELD = "(withheld)"
_NAMED_LISTS = ("env_wrapper", "vec_env_wrapper", "callback")
_CLASS_NAME = re.compile(r"[A-Za-z_][\w.]*")


def without_text(
    entry: Mapping[str, Any], allowed: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """An entry as plain data with such arguments blanked, and those arguments by name."""
    withheld: dict[str, Any] = {}

    def screened(arguments: Any, names_classes: bool = False) -> Any:
        if not isinstance(arguments, Mapping):
            return arguments
        held = {
            name: value
            for name, value in arguments.items()
            if name not in allowed and _holds_text(name, value, names_classes)
        }
        withheld.update(held)
        return dict(arguments) | dict.fromkeys(held, WITHHELD)

    def of_a_class(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {name: screened(arguments) for name, arguments in item.items()}
        return item if _CLASS_NAME.fullmatch(str(item)) else WITHHELD  # an object's repr

    public = {key: parsed(value) for key, value in plain(dict(entry)).items() if key != SEARCH}
    for key, value in public.items():
        if key in _NAMED_LISTS and value:
            is_list = isinstance(value, list | tuple)
            public[key] = list(map(of_a_class, value)) if is_list else of_a_class(value)
        elif key.endswith("_kwargs") and key != "monitor_kwargs":
            public[key] = screened(value, names_classes=key != "env_kwargs")
    return public, withheld


def _holds_text(name: Any, value: Any, names_classes: bool) -> bool:
    """The keys of an env's own mappings are text too; a policy's are SB3's vocabulary."""
    if isinstance(value, Mapping):
        has_text_keys = not names_classes and any(isinstance(key, str) for key in value)
        return has_text_keys or any(_holds_text(*item, names_classes) for item in value.items())
    if isinstance(value, list | tuple):
        return any(_holds_text(name, item, names_classes) for item in value)
    if names_classes and name == "images":  # keys of the observation
        return False
    if (
        names_classes
        and str(name).endswith(("_fn", "_class"))
        and _CLASS_NAME.fullmatch(str(value))
    ):
        return False
    return isinstance(value, str) and bool(value)
