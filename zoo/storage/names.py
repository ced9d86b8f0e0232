"""The classes that a file may name. Anything else needs the user to name its package."""

import inspect
import pkgutil
from collections.abc import Collection
from functools import cache
from typing import Any

import gymnasium.wrappers
import torch
from sb3_contrib.common import wrappers as contrib_wrappers
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common import atari_wrappers, buffers, noise, policies, torch_layers, vec_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from zoo.errors import ZooError, unknown_name

# These write files, open windows, or import another array library.
_UNSAFE_WRAPPERS = "RecordVideo HumanRendering ArrayConversion JaxToNumpy JaxToTorch NumpyToTorch"
_VEC_ENV_WRAPPERS = "VecCheckNan VecExtractDictObs VecFrameStack VecTransposeImage"


def dotted_name(named: Any) -> str:
    return f"{named.__module__}.{named.__qualname__}"


@cache
def _known_classes() -> dict[str, type]:
    """Every allowed class, under the name that people type and under its full name."""
    families = [
        ("nn.", torch.nn.modules.activation, torch.nn.Module),
        ("th.optim.", torch.optim, torch.optim.Optimizer),
        ("", torch_layers, torch_layers.BaseFeaturesExtractor),
        ("", policies, policies.BasePolicy),
        ("", buffers, buffers.BaseBuffer),
        ("", noise, noise.ActionNoise),
        ("", atari_wrappers, gymnasium.Wrapper),
    ]
    known: dict[str, type] = {"RMSpropTFLike": RMSpropTFLike, "nn.Identity": torch.nn.Identity}
    known["HerReplayBuffer"] = HerReplayBuffer
    for prefix, module, base in families:
        for name, member in inspect.getmembers(module, inspect.isclass):
            if issubclass(member, base):
                known[prefix + name] = member
    for module, names in (
        (gymnasium.wrappers, {*gymnasium.wrappers.__all__} - {"vector", *_UNSAFE_WRAPPERS.split()}),
        (contrib_wrappers, contrib_wrappers.__all__),
        (vec_env, _VEC_ENV_WRAPPERS.split()),
    ):
        known |= {f"{module.__name__}.{name}": getattr(module, name) for name in names}
    return known | {dotted_name(member): member for member in known.values()}


def resolve(name: str, packages: Collection[str] = ()) -> Any:
    """The class called `name`: a known one, or one from a package that the user has named."""
    short_name = name.replace("torch.optim.", "th.optim.")
    for prefix in ("torch.nn.", "th.nn."):
        short_name = short_name.replace(prefix, "nn.")
    known = _known_classes()
    if name in known or short_name in known:
        return known.get(name) or known[short_name]
    package = name.partition(".")[0]
    if package in ("nn", "th", "torch", name):
        raise unknown_name("class", name, known)
    if package not in {trusted.partition(".")[0] for trusted in packages}:
        raise ZooError(
            f"this file needs {name!r}, and files never choose what is imported; if you trust it, "
            f"pass --gym-packages {package} (from Python: packages=['{package}'])"
        )
    found = import_name(name)
    # A package's own imports (`my_envs.os.system`) are not what the user vouched for.
    if not callable(found) or str(getattr(found, "__module__", "")).partition(".")[0] != package:
        raise ZooError(f"{name!r} is not a class or function of the package {package!r}")
    return found


def import_name(name: str) -> Any:
    """Import a dotted name that the user gave."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ZooError(f"cannot import {name!r}: {error}") from error
