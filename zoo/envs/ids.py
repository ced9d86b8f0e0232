"""Env ids that need another package, and those that Gymnasium has retired."""

import re
import shlex
import sys
from importlib import import_module, util

import gymnasium
from gymnasium.envs.registration import EnvSpec

from zoo.errors import ZooError, unknown_name

FLAPPY_BIRD = "FlappyBird-v0"
# An id's pattern: the module that registers it, and what pip is asked for.
_PROVIDERS = {
    # It asks for pygame, which has no wheel for this Python, and runs on our pygame-ce.
    FLAPPY_BIRD: ("flappy_bird_gymnasium", "--no-deps flappy-bird-gymnasium"),
    "(MiniGrid|BabyAI)-.*": ("minigrid", "minigrid"),
    r"\w*Bullet\w*Env-v\d": ("pybullet_envs_gymnasium", "pybullet-envs-gymnasium"),
    "Panda.*": ("panda_gym", "panda-gym"),
    "Fetch.*": ("gymnasium_robotics", "gymnasium-robotics"),
    "(parking|highway|merge|roundabout)-.*": ("highway_env", "highway-env"),
    "donkey-.*": ("gym_donkeycar", "gym-donkeycar"),
    r"\w+NoVel-v\d": ("rl_zoo3.import_envs", "rl-zoo3"),
}
_MUJOCO_PY = re.compile(
    "(Ant|HalfCheetah|Hopper|Humanoid(Standup)?|Inverted(Double)?Pendulum|Pusher|Reacher|Swimmer"
    "|Walker2d)-v[0-3]"
)


def find_spec(env_id: str) -> EnvSpec:
    """Look up an exact id. Unlike `gymnasium.make`, an id chooses no module but those above."""
    if ":" in env_id:
        package, _, name = env_id.partition(":")
        raise ZooError(f"a file cannot import {package!r}: use {name} and --gym-packages {package}")
    for pattern, (module, package) in () if env_id in gymnasium.registry else _PROVIDERS.items():
        if re.fullmatch(pattern, env_id):
            if not util.find_spec(module.partition(".")[0]):
                command = f"{shlex.quote(sys.executable)} -m pip install {package}"
                raise ZooError(f"{env_id} needs one more package: {command}")
            import_module(module)
    if env_id not in gymnasium.registry and (later := successor(env_id)):
        raise ZooError(f"{env_id} is retired; did you mean {later!r}? It differs a little")
    if env_id not in gymnasium.registry:
        unknown = unknown_name("env", env_id, [*gymnasium.registry, FLAPPY_BIRD])
        raise ZooError(f"{unknown} If a module registers it, name that with --gym-packages")
    return gymnasium.registry[env_id]


def successor(env_id: str) -> str | None:
    """The next version that can be made, if this one no longer can."""

    def is_usable(name: str) -> bool:
        return name in gymnasium.registry and not _MUJOCO_PY.fullmatch(name)

    if is_usable(env_id) or not (match := re.fullmatch(r"(.+-v)(\d{1,3})", env_id)):
        return None
    later = (f"{match[1]}{int(match[2]) + step}" for step in range(1, 10))
    return next(filter(is_usable, later), None)


def stands_in_for(env_id: str, retired: str) -> bool:
    """Whether it is another version of an env that can no longer be made."""
    return bool(successor(retired)) and env_id.rpartition("-v")[0] == retired.rpartition("-v")[0]
