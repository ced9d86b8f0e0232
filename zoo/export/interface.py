"""What an exported agent is given: the env's own observations, before any VecEnv wrapper."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.vec_env import VecTransposeImage, is_vecenv_wrapped

from zoo.errors import ZooError
from zoo.experiment.agents import Agent


def parts_of(space: spaces.Space[Any]) -> dict[str | None, Any]:
    """A Dict's parts in order, or else the space itself under None."""
    return dict[str | None, Any](space.items()) if isinstance(space, spaces.Dict) else {None: space}


def raw_parts(agent: Agent) -> dict[str | None, Any]:
    if agent.recipe.vec_env_wrapper:
        raise ZooError("an agent with a vec_env_wrapper cannot be exported: its code is not known")
    return parts_of(agent.env.unwrapped.observation_space)


def is_transposed(agent: Agent, key: str | None) -> bool:
    """Whether the policy sees this part's channels first, though the env has them last."""
    env: Any = agent.env
    if not is_vecenv_wrapped(env, VecTransposeImage):
        return False
    return key is None or key in env.image_space_keys
