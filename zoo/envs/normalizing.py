"""`VecNormalize`, with a truthful observation space and statistics that are plain arrays."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from zoo.envs.recipe import Normalization
from zoo.errors import ZooError


def normalize(env: VecEnv, options: Normalization, training: bool) -> VecNormalize:
    """Outside training, statistics are frozen and rewards stay raw."""
    settings, space = dict(options), env.observation_space
    parts = dict(space.items()) if isinstance(space, spaces.Dict) else {"": space}
    keys = options.norm_obs_keys or [key for key in parts if isinstance(parts[key], spaces.Box)]
    settings["norm_obs"] &= bool(keys)
    settings["norm_reward"] &= training
    if isinstance(space, spaces.Dict):
        settings["norm_obs_keys"] = keys
    normalized = VecNormalize(env, training=training, **settings)
    if settings["norm_obs"]:
        # SB3 keeps an integer space here, and its buffers then cast the floats back to integers.
        for key in keys:
            parts[key] = spaces.Box(-options.clip_obs, options.clip_obs, parts[key].shape)
        is_dict = isinstance(space, spaces.Dict)
        normalized.observation_space = spaces.Dict(list(parts.items())) if is_dict else parts[""]
    return normalized


def normalizer_state(env: VecNormalize) -> dict[str, Any]:
    options = {name: getattr(env, name) for name in Normalization.model_fields}
    moments = {
        name: [np.array(running.mean), np.array(running.var), float(running.count)]
        for name, running in _running_moments(env).items()
    }
    return {"options": options, "moments": moments}


def restore_normalizer(env: VecNormalize, state: dict[str, Any]) -> None:
    for name, running in _running_moments(env).items():
        mean, variance, count = state["moments"].get(name, (None, None, 0))
        if np.shape(mean) != np.shape(running.mean) or mean is None or mean.shape != variance.shape:
            raise ZooError(f"the saved normaliser has no statistics that fit the env's {name}")
        running.mean, running.var, running.count = mean.copy(), variance.copy(), float(count)


def _running_moments(env: VecNormalize) -> dict[str, RunningMeanStd]:
    moments = {"returns": env.ret_rms}
    if env.norm_obs and isinstance(env.obs_rms, dict):
        moments |= {f"observation {key}": running for key, running in env.obs_rms.items()}
    elif env.norm_obs and isinstance(env.obs_rms, RunningMeanStd):
        moments["observation"] = env.obs_rms
    return moments
