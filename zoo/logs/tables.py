"""Logs as a table with a row per step."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from gymnasium import spaces

from zoo.errors import ZooError, unknown_name
from zoo.logs.cells import Cells
from zoo.logs.steps import (
    Logs,
    Names,
    as_columns,
    as_parts,
    column_names,
    first_illegal,
    first_impossible,
)
from zoo.spaces import MaskLayout, Space
from zoo.storage.atomic import atomic_write

SUFFIXES = (".csv", ".tsv", ".parquet")
_ROLES = {
    "action": r"actions?([\[/].*|[ _.]?\d+)?",
    "mask": r"(action_)?masks?(\[\d+\]|[ _.]?\d+)",
    "reward": r"rewards?",
    "episode": r"episode([ _]?id)?",
    "step": r"step|timestep",
    "terminated": r"dones?|terminated|terminals?|terminations?",
    "truncated": r"truncated|truncations?|timeouts?",
    "successor": r"next[ _](obs|state).*",  # the following row has it
}
_MOST_OPTIONS = 256
_MOST_DISTINCT_LABELS = 1000  # past this, they must repeat
_BLURRED_IN_FLOAT32 = 1e6
type Spaces = tuple[Space, Space]


def read_table(path: Path, given: Spaces | None, known: Names) -> Logs:
    """`given` are an env's spaces, with its `known` names; without them, the values decide."""
    cells = Cells(path)
    roles = {
        role: [name for name in cells.names if re.fullmatch(pattern, name)]
        for role, pattern in _ROLES.items()
    }
    seen = [name for name in cells.names if not any(name in each for each in roles.values())]
    _check_roles(roles, seen)
    terminated, ended = _ends(cells, roles)
    if given:
        observation_space, action_space, names = *given, known
        seen = _matched(seen, "observation", column_names(given[0], "obs"), known.observations)
        taken = _matched(roles["action"], "action", column_names(given[1], "action"), [])
        observed = [cells.numbers(name) for name in seen]
        actions = [_env_action(cells, name, action_space, known.options) for name in taken]
    else:
        seen, taken = sorted(seen, key=cells.is_text), roles["action"]
        observed, categories = _read_freely(cells, seen)
        actions, options = _read_freely(cells, taken)
        observation_space = _observation_space(observed, categories)
        action_space = _action_space(actions, options)
        labels = [label for each in options.values() for label in each]
        names = Names([cells.names[name] for name in seen], labels, categories)
    for space, columns, own in (
        (observation_space, observed, seen),
        (action_space, actions, taken),
    ):
        if found := first_impossible(space, columns):
            raise cells.error(found[0], own[found[1]], f"it should be {found[2]}")
    logs = Logs(
        observation_space,
        action_space,
        as_parts(observation_space, observed),
        as_parts(action_space, actions),
        cells.numbers(roles["reward"][0]),
        terminated,
        ended,
        _masks(cells, roles["mask"], action_space),
        names,
    )
    if (row := first_illegal(logs)) is not None:
        raise cells.error(row, taken[0], "the row's mask forbids this action")
    return logs


def write_table(logs: Logs, path: Path) -> None:
    plain, own = column_names(logs.observation_space, "obs"), logs.names.observations
    is_clear = len({name.casefold() for name in own}) == len(plain) and not any(
        re.fullmatch("|".join([*_ROLES.values(), r"[-+=@\s].*|"]), name.casefold()) for name in own
    )
    columns = {"episode": logs.episodes}
    columns |= zip(own if is_clear else plain, as_columns(logs.observations), strict=True)
    columns |= zip(column_names(logs.action_space, "action"), as_columns(logs.actions), strict=True)
    masks = () if logs.masks is None else logs.masks.T.astype(np.int8)
    columns |= {f"mask[{option}]": column for option, column in enumerate(masks)}
    ends = {"terminated": logs.terminated, "truncated": logs.ended & ~logs.terminated}
    frame = pd.DataFrame(columns | {"reward": logs.rewards} | ends)
    with atomic_write(path) as file:
        if path.suffix.lower() == ".parquet":
            frame.to_parquet(file, index=False)
        else:
            frame.to_csv(file, index=False, sep="\t" if path.suffix.lower() == ".tsv" else ",")


def _check_roles(roles: dict[str, list[str]], seen: list[str]) -> None:
    for role in ("action", "reward"):
        if not roles[role]:
            raise ZooError(f"it has no column {role!r}")
    if not (roles["episode"] or roles["terminated"]):
        raise ZooError("it needs a column 'episode' or 'done', to tell where episodes end")
    if not seen:
        raise ZooError("it has no observation column")
    for role in ("reward", "episode", "step"):
        if len(roles[role]) > 1:
            raise ZooError(f"the columns {roles[role]} cannot all be the {role}")


def _ends(cells: Cells, roles: dict[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Which steps terminate, and which end an episode in any way. Sorts the rows by episode."""
    ended = np.arange(len(cells)) == len(cells) - 1
    for name in roles["episode"]:
        episodes = pd.factorize(cells.labels(name))[0]
        order = np.lexsort([*map(cells.numbers, roles["step"]), episodes])
        if (np.diff(order) != 1).any():
            cells.keep_rows(order)
        ended[:-1] = np.diff(episodes[order]) != 0
    flags = {
        role: np.any([np.zeros(len(cells), bool), *(_flags(cells, x) for x in roles[role])], axis=0)
        for role in ("terminated", "truncated")
    }
    terminated = flags["terminated"] if roles["terminated"] else ended
    return terminated & ~flags["truncated"], ended | terminated | flags["truncated"]


def _flags(cells: Cells, name: str) -> np.ndarray:
    values = cells.numbers(name)
    if (is_bad := (values != 0) & (values != 1)).any():
        raise cells.error(int(is_bad.argmax()), name, "it should be true or false, or 1 or 0")
    return np.asarray(values == 1)


def _masks(cells: Cells, names: list[str], action_space: Space) -> np.ndarray | None:
    if not names:
        return None
    if len(names) != (width := MaskLayout(action_space).width):
        raise ZooError(f"it has {len(names)} mask columns, and the actions have {width} options")
    return np.column_stack([_flags(cells, name) for name in _in_numeric_order(names)])


def _in_numeric_order(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: [int(each) for each in re.findall(r"\d+", name)])


def _matched(found: list[str], kind: str, plain: list[str], own: Sequence[str]) -> list[str]:
    """The columns in the env's order: by name, or as they stand if none has a name of the env's."""

    def stem(name: str) -> str:
        return re.sub(r"[\W_]+", " ", name.casefold()).strip()

    by_stem, wanted = {stem(name): name for name in found}, list[str | None]()
    for names in zip(plain, own or plain, strict=True):
        stems = [each for name in names for each in (stem(name), stem(name.removesuffix("[0]")))]
        wanted.append(next((by_stem[each] for each in stems if each in by_stem), None))
    if not any(wanted) and len(found) == len(plain):
        return found
    if None in wanted or len(set(wanted)) < len(wanted):
        missing = (own or plain)[wanted.index(None) if None in wanted else 0]
        raise ZooError(
            f"it has {len(found)} {kind} column(s) and the env has {len(plain)}, "
            f"with none for {missing!r}"
        )
    return [name for name in wanted if name]


def _env_action(cells: Cells, name: str, space: Space, options: list[str]) -> np.ndarray:
    if not (isinstance(space, spaces.Discrete) and cells.is_text(name)):
        return cells.numbers(name)
    labels = cells.labels(name)
    known = pd.Index([unicodedata.normalize("NFC", each.casefold()) for each in options])
    if not known.is_unique or not len(known):
        raise cells.error(0, name, "it is text, and the env has no distinct `action_names`")
    if ((indices := known.get_indexer(labels)) < 0).any():
        row = int(indices.argmin())
        raise cells.error(row, name, str(unknown_name("action", labels.iloc[row], known)))
    return np.asarray(indices + space.start)


def _read_freely(cells: Cells, names: list[str]) -> tuple[list[np.ndarray], dict[str, list[str]]]:
    """Each column as numbers, and the labels of those that were text, in alphabetical order."""
    columns, categories = [], {}
    for name in names:
        if not cells.is_text(name):
            columns.append(cells.numbers(name))
            continue
        codes, labels = pd.factorize(cells.labels(name), sort=True)
        if len(labels) > max(_MOST_DISTINCT_LABELS, len(cells) / 2):
            raise cells.error(0, name, "its text hardly repeats, as with ids or dates; remove it")
        columns.append(codes)
        categories[cells.names[name]] = labels.tolist()
    return columns, categories


def _observation_space(columns: list[np.ndarray], categories: dict[str, list[str]]) -> Space:
    numeric = columns[: len(columns) - len(categories)]
    is_large = any(np.abs(column).max() > _BLURRED_IN_FLOAT32 for column in numeric)
    numbers = spaces.Box(-np.inf, np.inf, (len(numeric),), np.float64 if is_large else np.float32)
    if not categories:
        return numbers
    kinds = spaces.MultiDiscrete([len(labels) for labels in categories.values()])
    return spaces.Dict([("numbers", numbers), ("categories", kinds)]) if numeric else kinds


def _action_space(columns: list[np.ndarray], options: dict[str, list[str]]) -> Space:
    if 0 < len(options) < len(columns):
        raise ZooError("its action columns mix text and numbers")
    matrix = np.column_stack(columns)
    low, high = matrix.min(axis=0), matrix.max(axis=0)
    if not options and ((matrix != np.round(matrix)).any() or (high - low >= _MOST_OPTIONS).any()):
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))
    starts = np.where((low > 0) & (high < _MOST_OPTIONS), 0, low).astype(np.int64)
    sizes = (high - starts + 1).astype(np.int64)
    if len(columns) == 1:
        return spaces.Discrete(sizes[0], start=starts[0])
    return spaces.MultiDiscrete(sizes, start=starts)
