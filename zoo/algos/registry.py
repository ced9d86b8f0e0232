"""Algorithms by name. Each is imported when it is first asked for."""

import pkgutil
from functools import cache
from typing import Any

from zoo.errors import unknown_name

ALGORITHMS: dict[str, str | type] = {
    "forest_ppo": "zoo.algos.forests.forest_ppo:ForestPPO",
    "pg_boost": "zoo.algos.forests.pg_boost:PolicyGradientBoost",
    "greedy_clone": "zoo.algos.forests.greedy_clone:GreedyClone",
    "dist_matching": "zoo.algos.forests.dist_matching:DistMatching",
    "greedy_forest": "zoo.algos.forests.greedy_forest:GreedyForest",
    "tree": "zoo.algos.tree:Tree",
    "acer": "zoo.algos.networks.acer:ACER",
    "critic_aware_ac": "zoo.algos.networks.critic_aware_ac:CriticAwareAC",
    "reinforce": "zoo.algos.networks.reinforce:REINFORCE",
    "vpg": "zoo.algos.networks.vpg:VPG",
    "power": "zoo.algos.power:PoWER",
    "hireps": "zoo.algos.hireps:HiREPS",
    "ppo": "stable_baselines3:PPO",
    "maskable_ppo": "sb3_contrib:MaskablePPO",
    "a2c": "stable_baselines3:A2C",
    "dqn": "stable_baselines3:DQN",
    "sac": "stable_baselines3:SAC",
    "td3": "stable_baselines3:TD3",
    "ddpg": "stable_baselines3:DDPG",
    "tqc": "sb3_contrib:TQC",
    "crossq": "sb3_contrib:CrossQ",
    "qrdqn": "sb3_contrib:QRDQN",
    "ppo_lstm": "sb3_contrib:RecurrentPPO",
    "trpo": "sb3_contrib:TRPO",
    "ars": "sb3_contrib:ARS",
}


def register_algorithm(name: str, algorithm: str | type) -> None:
    """Add a `BaseAlgorithm` subclass, or its `"module:Class"`, for every command to use."""
    ALGORITHMS[name] = algorithm


def get_algorithm(name: str) -> Any:
    """The class registered as `name`. One from another library gains our model file."""
    if name not in ALGORITHMS:
        raise unknown_name("algorithm", name, ALGORITHMS)
    return _load(ALGORITHMS[name])


def name_of(algorithm: type) -> str:
    """The name of the class, or of its nearest registered ancestor."""
    for ancestor in algorithm.__mro__:
        for name, target in ALGORITHMS.items():
            module, _, class_name = str(target).partition(":")
            is_named = class_name == ancestor.__name__ and ancestor.__module__.startswith(module)
            if target is ancestor or is_named:
                return name
    return algorithm.__name__


@cache
def _load(target: str | type) -> Any:
    algorithm = pkgutil.resolve_name(target) if isinstance(target, str) else target
    return pkgutil.resolve_name("zoo.algos.baselines.adopting:adopt")(algorithm)
