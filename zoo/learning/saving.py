"""`save` and `load` for every algorithm, on the pickle-free model file."""

from collections import deque
from collections.abc import Collection, Iterable
from importlib.metadata import version
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import check_for_correct_spaces
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecTransposeImage,
    unwrap_vec_normalize,
)

from zoo.algos.options import accepted_options
from zoo.algos.registry import get_algorithm, name_of
from zoo.envs.building import usable_env
from zoo.envs.normalizing import normalize, normalizer_state, restore_normalizer
from zoo.envs.recipe import Normalization
from zoo.errors import ZooError
from zoo.learning.load_checks import check_tensors, no_larger_than
from zoo.learning.migrations import upgraded_memory, upgraded_model
from zoo.spaces import Space, parts_of
from zoo.storage.model_file import Location, read_model_file, reading, write_model_file
from zoo.storage.stock_files import is_stock_file
from zoo.storage.values import decode, encode, encode_schedule

# These belong to the machine or the moment, not to the model.
_UNSAVED_OPTIONS = ("device", "tensorboard_log", "verbose")
_COUNTERS = ("num_timesteps", "_total_timesteps", "_n_updates", "_episode_num")
_LIBRARIES = ("stable-baselines3", "gymnasium", "numpy", "torch")
_NOT_COPIED = ("env", "_vec_normalize_env", "_last_obs", "_logger", "_callback", "_masks")


class _OnTheClassOnly(classmethod):
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            name = type(instance).__name__
            raise ZooError(
                f"`load` makes a new model and would leave this one as it is: write "
                f"`model = {name}.load(path, env)`, or `model.set_parameters(path)`"
            )

        return super().__get__(None, owner) if instance is None else refuse


class SavedSafely(BaseAlgorithm):
    """Subclasses say what their state is; the file around it is the same for all.

    `run_info` is plain data that travels with the model: a run keeps its env recipe there.
    """

    policy: Any
    options: dict[str, Any]
    run_info: dict[str, Any] | None = None
    saved_normalizer: dict[str, Any] | None = None
    takes_masks: ClassVar[bool]
    taught_by: ClassVar[str | None] = None  # the algorithm that `train` distils this one from

    def __repr__(self) -> str:
        policy = getattr(self, "policy", None)
        short = repr(policy) if "\n" not in repr(policy) else type(policy).__name__
        return f"<{type(self).__name__} after {self.num_timesteps:,} steps: {short.strip('<>')}>"

    def __getstate__(self) -> dict[str, Any]:
        """As in a file, a copy has no env and no logger. It keeps its replayed steps."""
        normalizer = self.get_vec_normalize_env()
        state = {name: value for name, value in vars(self).items() if name not in _NOT_COPIED}
        return state | {
            **dict.fromkeys(_NOT_COPIED[:3]),
            "_custom_logger": False,
            "saved_normalizer": normalizer_state(normalizer)
            if normalizer
            else self.saved_normalizer,
        }

    def predict_values(self, observation: Any, action_masks: Any = None) -> np.ndarray:
        """The critic's estimate of the discounted return, in the rewards that it learned from."""
        raise NotImplementedError

    def action_probabilities(self, observation: Any, action_masks: Any = None) -> np.ndarray:
        """The chance of each discrete action, or of each option of each choice in turn."""
        raise NotImplementedError

    def save(
        self,
        path: Location,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Write the model atomically, adding `.zip` if needed. The file is always whole, so SB3's
        `exclude` and `include` have no effect."""
        self.save_with(path)

    def save_with(self, path: Location, **sections: Any) -> None:
        """`save`, with more plain data in the manifest."""
        normalizer = self.get_vec_normalize_env()
        given = dict(self._saved_options())
        aliases = {policy: alias for alias, policy in reversed(self.policy_aliases.items())}
        given["policy"] = aliases.get(given["policy"], given["policy"])
        options = {
            name: encode_schedule(value)
            for name, value in accepted_options(type(self), given).items()
            if name not in _UNSAVED_OPTIONS
        }
        manifest = {
            "algorithm": name_of(type(self)),
            "options": options,
            "observation_space": encode(self.observation_space),
            "action_space": encode(self.action_space),
            "n_envs": self.n_envs,
            "counters": {name: int(getattr(self, name)) for name in _COUNTERS},
            "episodes": [[float(each["r"]), int(each["l"])] for each in self.ep_info_buffer or ()],
            "normalizer": encode(
                normalizer_state(normalizer) if normalizer else self.saved_normalizer
            ),
            "state": encode(self._saved_state()),
            "run": self.run_info,
            "versions": {library: version(library) for library in _LIBRARIES},
        }
        write_model_file(path, manifest | sections, self._other_members())

    def check_can_learn(self) -> None:
        """Refuse an env that this model can play, but must not learn from."""

    def get_memory(self) -> dict[str, Any]:
        """The experience that training still needs, which `save` leaves out."""
        return {}

    def set_memory(self, memory: dict[str, Any]) -> None:
        """Take back what `get_memory` gave."""

    def memory_needed(self, total_timesteps: int) -> float:
        """Roughly the bytes of experience that training for so long holds at its peak."""
        return 0

    def save_replay_buffer(self, path: Location) -> None:
        """As in SB3, but without pickle."""
        write_model_file(
            path, {"algorithm": name_of(type(self)), "memory": encode(self.get_memory())}
        )

    def load_replay_buffer(self, path: Location, truncate_last_traj: bool = True) -> None:
        manifest = read_model_file(path)
        with reading(path):
            if manifest["algorithm"] != name_of(type(self)):
                raise ZooError(f"it holds a buffer of {manifest['algorithm']}")
            self.set_memory(upgraded_memory(decode(manifest["memory"]), manifest["format"]))

    @classmethod
    def load(
        cls,
        path: Location,
        env: GymEnv | None = None,
        device: Any = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        packages: Collection[str] = (),
        **kwargs: Any,
    ) -> Self:
        """Read a model file without running anything in it.

        :param env: For further training. It gets the saved normaliser, if there is one.
        :param custom_objects: Options to change, like `kwargs`.
        :param packages: Your own packages, whose classes the file may name.
        """
        changes = accepted_options(cls, custom_objects or {})
        if is_stock_file(path):
            with reading(path):
                return cls._from_stock_file(
                    path, env, packages, changes | kwargs | {"device": device}
                )
        manifest = read_model_file(path)
        if print_system_info:
            print(manifest.get("versions"))
        return cls._from_manifest(
            path, manifest, env, packages, changes | kwargs | {"device": device}
        )

    @classmethod
    def _from_manifest(
        cls,
        path: Location,
        manifest: dict[str, Any],
        env: GymEnv | None,
        packages: Collection[str],
        changes: dict[str, Any],
    ) -> Self:
        with reading(path):
            manifest = upgraded_model(manifest)
            if manifest["algorithm"] != name_of(cls):
                raise ZooError(f"it holds a {manifest['algorithm']} model, not {name_of(cls)}")
            saved = {
                name: decode(value, packages)
                for name, value in manifest["options"].items()
                if name not in changes and name not in _UNSAVED_OPTIONS
            }
            arguments: dict[str, Any] = saved | changes | {"_init_setup_model": False}
            model = cls(env=None, **arguments)
            model.observation_space = decode(manifest["observation_space"])
            model.action_space = decode(manifest["action_space"])
            model.n_envs = int(manifest["n_envs"])
            model.run_info = manifest["run"]
            model.saved_normalizer = decode(manifest["normalizer"])
            if env is not None:
                model._attach(env)
            with no_larger_than(path):
                model._setup_model()
            model._restore_state(decode(manifest["state"]), path)
            check_tensors(model)
            for name in _COUNTERS:
                setattr(model, name, int(manifest["counters"][name]))
            episodes = ({"r": float(r), "l": int(length)} for r, length in manifest["episodes"])
            model.ep_info_buffer = deque(episodes, model._stats_window_size)
            model.ep_success_buffer = deque(maxlen=model._stats_window_size)
        return model

    @classmethod
    def _from_stock_file(
        cls, path: Location, env: GymEnv | None, packages: Collection[str], changes: dict[str, Any]
    ) -> Self:
        raise ZooError(f"stock SB3 saved it, so it is no {cls.__name__} model")

    def _attach(self, env: GymEnv) -> None:
        vec_env: VecEnv = self._wrap_env(usable_env(env), self.verbose)
        if self.saved_normalizer:
            options = Normalization(**self.saved_normalizer["options"])
            if not unwrap_vec_normalize(vec_env):
                inner = vec_env.venv if isinstance(vec_env, VecTransposeImage) else vec_env
                vec_env = self._wrap_env(normalize(inner, options, training=True))
            # Ours declares its clip, and SB3's does not.
            if options.norm_obs and observation_shapes(vec_env) == observation_shapes(self):
                vec_env.observation_space = self.observation_space
        if "names" in self.policy_kwargs and observation_shapes(vec_env) == observation_shapes(
            self
        ):
            # It learned from logs, which tell neither bounds nor types.
            vec_env.observation_space = self.observation_space
            vec_env.action_space = _if_within(self.action_space, vec_env.action_space)
        try:
            check_for_correct_spaces(vec_env, self.observation_space, self.action_space)
        except ValueError as error:
            raise ZooError(f"it was trained on another env. {error}") from error
        if self.saved_normalizer and (normalizer := unwrap_vec_normalize(vec_env)):
            restore_normalizer(normalizer, self.saved_normalizer)
        self.n_envs = vec_env.num_envs
        self.set_env(vec_env)

    def _saved_options(self) -> dict[str, Any]:
        return self.options

    def _saved_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore_state(self, state: dict[str, Any], path: Location) -> None:
        raise NotImplementedError

    def _other_members(self) -> bytes:
        """A zip whose members go into the file as they are."""
        return b""


SavedSafely.load = _OnTheClassOnly(vars(SavedSafely)["load"].__func__)  # type: ignore[assignment]


def observation_shapes(model_or_env: Any) -> dict[Any, Any]:
    return {key: part.shape for key, part in parts_of(model_or_env.observation_space).items()}


def _if_within(logged: Space, own: Space) -> Space:
    """`logged` if every one of its actions is one of the env's `own`, and otherwise `own`."""
    if isinstance(logged, spaces.Box) and isinstance(own, spaces.Box):
        ends = [each.astype(own.dtype) for each in (logged.low, logged.high)]
    elif isinstance(logged, spaces.Discrete):
        ends = [logged.start, logged.start + logged.n - 1]
    else:
        return own
    return logged if all(map(own.contains, ends)) else own


def load_model(
    path: Location, env: GymEnv | None = None, packages: Collection[str] = (), **changes: Any
) -> SavedSafely:
    """Load a model of whichever algorithm wrote the file. `changes` replace saved options."""
    return model_from_manifest(path, read_model_file(path), env, packages, changes)


def model_from_manifest(
    path: Location,
    manifest: dict[str, Any],
    env: GymEnv | None,
    packages: Collection[str],
    changes: dict[str, Any],
) -> SavedSafely:
    """`load_model` for a caller that has already read the file."""
    with reading(path):
        algorithm: type[SavedSafely] = get_algorithm(manifest["algorithm"])
    return algorithm._from_manifest(path, manifest, env, packages, changes)
