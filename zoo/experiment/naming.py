"""What to call a forest's or a tree's features and outputs."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.config.files import read_yaml
from zoo.experiment.agents import Agent
from zoo.logs import steps
from zoo.policies.encodings import element_names
from zoo.policies.heads import Head
from zoo.policies.rule_writing import formula_text
from zoo.spaces import choice_sizes
from zoo.trees.rules import Formula


class Names(NamedTuple):
    features: list[str]
    outputs: list[str]


def names_of(policy: Any, agent: Agent | None) -> Names | None:
    """From the config, else from the env's attributes, else from our table. None for a network."""
    if not getattr(policy, "source_form", None):
        return None
    features, outputs = policy.features.names, _plain_output_names(policy.head)
    if policy.names and list(map(len, policy.names)) == [len(features), len(outputs)]:
        return Names(*([_one_line(name) for name in each] for each in policy.names))
    if agent is None:
        return Names(features, outputs)
    return Names(_renamed(features, agent), _action_names(agent, outputs))


def logged_names(agent: Agent) -> steps.Names:
    """What the env's own observations and its actions are called, for a table's sake."""
    env = agent.env.unwrapped
    elements = _renamed(steps.column_names(env.observation_space, "obs"), agent)
    return steps.Names(elements, _action_names(agent, _plain_output_names(Head(env.action_space))))


def names_from_logs(policy: Any, logged: steps.Names) -> list[list[str]]:
    """The features' and the outputs' names, for a policy that knows only a table's columns."""
    plain = steps.column_names(policy.observation_space, "obs")
    columns = dict(zip(plain, logged.observations or plain, strict=True))
    element = re.compile(r"[^\s()=]+")  # as in `obs[2]==1` or `(obs[2] - 7)`
    features = [
        element.sub(lambda x: columns.get(x[0], x[0]), name) for name in policy.features.names
    ]
    return [features, logged.options or _plain_output_names(policy.head)]


def _action_names(agent: Agent, plain: list[str]) -> list[str]:
    meanings = _attribute(agent, "get_action_meanings")
    given = meanings() if meanings else _attribute(agent, "action_names")
    given = _known(agent, "actions") if given is None else given
    return list(map(_one_line, given)) if len(given) == len(plain) else plain


def is_ram(agent: Agent) -> bool:
    return bool(agent.recipe and agent.recipe.family == "atari_ram")


def column_name(column: np.void, names: list[str]) -> str:
    first, second, weight = column.tolist()
    terms = Formula((first, second), (1, weight)) if weight else Formula((first,), (1,))
    return formula_text(terms, names.__getitem__)


def _renamed(features: list[str], agent: Agent) -> list[str]:
    given = agent.feature_names or _attribute(agent, "feature_names")
    given = _known(agent, "features") if given is None else given
    by_index = {
        str(key): _one_line(name)
        for key, name in (given.items() if isinstance(given, dict) else enumerate(given))
    }
    shows_address = is_ram(agent)

    def rename(match: re.Match[str]) -> str:
        name = by_index.get(match[1])
        if shows_address:
            return f"ram[{match[1]}]" + (f" ({name})" if name else "")
        return name or match[0]

    return [re.sub(r"\bobs\[(\d+)\]", rename, name) for name in features]


def _plain_output_names(head: Head) -> list[str]:
    options, numbers = list[str](), list[str]()
    for key, (space, _, starts, scale) in head.parts.items():
        name = re.sub(r"^(\d+)(?=/|$)", r"action[\1]", key or "action")
        elements = element_names(space.shape, name)
        if scale is not None:
            numbers += elements
            continue
        for element, start, size in zip(elements, starts.flat, choice_sizes(space), strict=True):
            options += [f"{element}={start + option}" for option in range(size)]
    return options + numbers


def _one_line(name: object) -> str:
    return " ".join("".join(x if x.isprintable() else " " for x in str(name)).split())


def _attribute(agent: Agent, name: str) -> Any:
    return agent.env.get_attr(name, 0)[0] if agent.env.has_attr(name) else None


def _known(agent: Agent, kind: str) -> Any:
    """Wrappers and arguments may reorder or replace what an env shows, so they rule these out."""
    if recipe := agent.recipe:
        is_changed = not recipe.is_atari and (
            recipe.env_wrapper or recipe.env_kwargs.get("use_lidar")
        )
    else:
        spec = _attribute(agent, "spec")
        is_changed = (
            not spec
            or spec.kwargs.get("use_lidar")
            or any(
                each.name not in ("Monitor", "Tally", "FlatParts")
                for each in spec.additional_wrappers
            )
        )
    table = {} if is_changed else read_yaml(Path(__file__).with_name("known_names.yml"))
    env_id = agent.env_id.removeprefix("ALE/")
    matches = (entry for start, entry in table.items() if env_id.startswith(start))
    return next(matches, dict[str, Any]()).get(kind, ())
