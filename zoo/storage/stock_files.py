"""Reading what stock SB3 saved, without unpickling anything that can act."""

import io
import json
import pickle
import pickletools
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.storage.model_file import MANIFEST, MAX_MANIFEST_BYTES, Location, opened, reading
from zoo.storage.names import resolve

MAX_PICKLE_BYTES = 64 << 20
MAX_PICKLE_STEPS = 20_000
_CLASS_TEXT = re.compile(r"<class '([\w.]+)'>")
_PLAIN_TEXT = re.compile(r"[\w:]*")  # as no object's repr is
_PICKLED_NAMES = re.compile(
    r"stable_baselines3\.common\.(vec_env\.vec_normalize\.VecNormalize|running_mean_std\.RunningMeanStd)"
    r"|gym(nasium)?\.spaces\.\w+\.(Box|Discrete|MultiDiscrete|MultiBinary|Dict)"
    r"|gym\.utils\.seeding\.RandomNumberGenerator(\._generator_ctor)?"
    r"|numpy\.(ndarray|dtype|_?core\.multiarray\.(_reconstruct|scalar)|_?core\.numeric\._frombuffer)"
    r"|numpy\.random\.(_pickle\.__(generator|bit_generator|randomstate)_ctor|_pcg64\.PCG64"
    r"|bit_generator\.(SeedSequence|__pyx_unpickle_SeedSequence))"
    r"|collections\.OrderedDict"
)


def is_stock_file(source: Location) -> bool:
    with reading(source), opened(source) as archive:
        return MANIFEST not in archive.namelist() and "policy.pth" in archive.namelist()


def read_stock_settings(source: Location, packages: Any = ()) -> dict[str, Any]:
    """The attributes that SB3 stored as JSON, and `policy_kwargs` from its readable fields."""
    with opened(source) as archive:
        data = json.loads(_member(archive, "data"))
    settings = {name: value for name, value in data.items() if not _is_pickled(value)}
    kwargs = {key: value for key, value in data["policy_kwargs"].items() if key[:1] != ":"}
    if _is_pickled(data["policy_kwargs"]):
        for key, value in kwargs.items():
            # A wrong activation would load silently and act differently, so nothing is guessed.
            if not isinstance(value, str) or _PLAIN_TEXT.fullmatch(value):
                continue
            if not (match := _CLASS_TEXT.fullmatch(value)):
                raise ZooError(f"its policy's {key} is only readable by unpickling: {value[:80]}")
            kwargs[key] = resolve(match[1], packages)
    return settings | {"policy_kwargs": kwargs}


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_MANIFEST_BYTES * 4:
        raise ZooError(f"its '{name}' is larger than {MAX_MANIFEST_BYTES >> 18} MiB")
    return archive.read(name)


def _is_pickled(value: Any) -> bool:
    return isinstance(value, dict) and ":serialized:" in value


def read_stock_normalizer(path: Path) -> dict[str, Any]:
    """A pickled `VecNormalize`, as `normalizer_state` would give it."""
    with reading(path):
        with path.open("rb") as file:
            content = file.read(MAX_PICKLE_BYTES)
        for count, (step, argument, _) in enumerate(pickletools.genops(content)):
            if count > MAX_PICKLE_STEPS or (
                "PUT" in step.name and int(argument or 0) > MAX_PICKLE_STEPS
            ):
                raise ZooError("it holds far more than a normaliser")
        state = _InertUnpickler(io.BytesIO(content)).load().state
        running = {"returns": state["ret_rms"]}
        if state["norm_obs"] and isinstance(state["obs_rms"], _StandIn):
            running["observation"] = state["obs_rms"]
        elif state["norm_obs"]:
            running |= {f"observation {key}": each for key, each in state["obs_rms"].items()}
        names = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon")
        options = {name: _numbers(state[name]).item() for name in names}
        moments = {
            name: [_numbers(each.state[field]) for field in ("mean", "var", "count")]
            for name, each in running.items()
        }
        return {
            "options": options | {"norm_obs_keys": state.get("norm_obs_keys")},
            "moments": moments,
        }


class _StandIn:
    """Takes the place of a class or function, and only remembers what it was given."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """An `OrderedDict` of spaces, which come from the env instead."""


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not _PICKLED_NAMES.fullmatch(f"{module}.{name}"):
            raise ZooError(f"it names {module}.{name}, which is no part of a normaliser")
        return type("StandIn", (_StandIn,), {"name": name})


def _numbers(value: Any) -> np.ndarray:
    """A number, or the array that NumPy would have built from a stand-in's arguments."""
    if isinstance(value, int | float):
        return np.array(value)
    order = "C"
    if value.name == "_reconstruct":
        _, shape, dtype, is_fortran, content = value.state
        order = "F" if is_fortran else "C"
    elif value.name == "_frombuffer":
        content, dtype, shape, order = value.arguments[:4]
    else:
        (dtype, content), shape = value.arguments, ()
    kind = {"f4": "f4", "f8": "f8"}[dtype.arguments[0]]
    flat = np.frombuffer(content, (">" if dtype.state[1] == ">" else "<") + kind).astype(float)
    return flat.reshape(shape, order="F" if order == "F" else "C")
