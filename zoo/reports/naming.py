"""What to call a forest's features, columns and outputs."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from zoo.experiment.agents import Agent
from zoo.experiment.config_files import read_yaml
from zoo.policies.heads import GaussianHead


def feature_names(agent: Agent) -> list[str]:
    """The config's `feature_names`, else the env's attribute of that name, else those we know."""
    policy: Any = agent.model.policy
    given = agent.feature_names or _attribute(agent, "feature_names") or _known(agent, "features")
    by_index = {
        str(key): name
        for key, name in (given.items() if isinstance(given, dict) else enumerate(given))
    }
    is_ram = agent.recipe.family == "atari_ram"

    def rename(match: re.Match[str]) -> str:
        name = by_index.get(match[1])
        if is_ram:
            return f"ram[{match[1]}]" + (f" ({name})" if name else "")
        return str(name or match[0])

    return [re.sub(r"\bobs\[(\d+)\]", rename, name) for name in policy.features.names]


def output_names(agent: Agent) -> list[str]:
    policy: Any = agent.model.policy
    head, meanings = policy.head, _attribute(agent, "get_action_meanings")
    given = (
        meanings() if meanings else _attribute(agent, "action_names") or _known(agent, "actions")
    )
    if len(given) == head.n_outputs:
        return list(map(str, given))
    if isinstance(head, GaussianHead):
        return [f"action[{index}]" for index in range(head.n_outputs)]
    sizes = np.diff(head.bounds)
    starts = np.broadcast_to(np.ravel(getattr(policy.action_space, "start", 0)), sizes.shape)
    return [
        f"action{f'[{group}]' if len(sizes) > 1 else ''}={start + choice}"
        for group, (start, size) in enumerate(zip(starts, sizes, strict=True))
        for choice in range(size)
    ]


def column_name(column: np.void, names: list[str]) -> str:
    first, second, weight = names[column["first"]], names[column["second"]], column["weight"]
    if not weight:
        return first
    factor = "" if abs(weight) == 1 else f"{abs(weight):g} * "
    return f"{first} {'+' if weight > 0 else '-'} {factor}{second}"


def _attribute(agent: Agent, name: str) -> Any:
    return agent.env.get_attr(name, 0)[0] if agent.env.has_attr(name) else None


def _known(agent: Agent, kind: str) -> Any:
    """Wrappers and arguments may reorder or replace what an env shows, so they rule these out."""
    recipe = agent.recipe
    if not recipe.is_atari and (recipe.env_wrapper or recipe.env_kwargs.get("use_lidar")):
        return ()
    table = read_yaml(Path(__file__).with_name("known_names.yml"))
    matches = (
        entry
        for start, entry in table.items()
        if recipe.env_id.removeprefix("ALE/").startswith(start)
    )
    return next(matches, dict[str, Any]()).get(kind, ())
