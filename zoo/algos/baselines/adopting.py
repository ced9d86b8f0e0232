"""Other libraries' algorithms, unchanged but for checked options and our model file."""

import inspect
import io
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file, recursive_setattr
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import (
    VecFrameStack,
    VecNormalize,
    unwrap_vec_normalize,
    unwrap_vec_wrapper,
)
from torch.nn.utils import parameters_to_vector

from zoo.algos.baselines import outputs
from zoo.algos.baselines.buffers import LateBuffer, arrays_of
from zoo.algos.options import checked_options, option_defaults
from zoo.algos.registry import name_of
from zoo.envs.masks import MaskReader, has_masks
from zoo.errors import NonFiniteError, ZooError
from zoo.learning.load_checks import check_tensors, no_larger_than
from zoo.learning.loop import StoppedByCallback
from zoo.learning.saving import SavedSafely
from zoo.learning.threads import threads_for
from zoo.storage.model_file import Location, existing
from zoo.storage.stock_files import read_stock_settings

_COUNTERS = ("exploration_rate", "_n_calls")  # DQN's
_WEIGHTS_FOR_ONE_THREAD = 150_000


class _Obeyed(CallbackList):
    """Stops by raising, because ARS ignores what callbacks return."""

    def _on_training_start(self) -> None:
        self._masks = MaskReader(self.training_env)  # reading them refuses one that is empty
        self._masks()
        super()._on_training_start()

    def _on_step(self) -> bool:
        self._masks()
        if not super()._on_step():
            raise StoppedByCallback
        return True


class _StockFile(SavedSafely):
    """Writes SB3's own zip with our manifest added, so the stock `load` still opens it.

    Our `load` reads only the manifest and the tensors, never the pickled `data` member.
    """

    takes_masks: ClassVar[bool] = False
    _stock_space: Any = None  # of observations before a normaliser, as SB3's own declares them

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle cannot find a class that `adopt` made by its name."""
        if (original := vars(type(self)).get("_original")) is None:
            return super().__reduce_ex__(protocol)
        return _blank, (original,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        outputs.drop_graphs(self.policy)
        return super().__getstate__()

    def get_vec_normalize_env(self) -> VecNormalize | None:
        return unwrap_vec_normalize(self.env) if self.env else None

    def predict_values(self, observation: Any, action_masks: Any = None) -> np.ndarray:
        return outputs.values(self.policy, observation)

    def action_probabilities(self, observation: Any, action_masks: Any = None) -> np.ndarray:
        return outputs.probabilities(self.policy, observation, action_masks)

    def check_can_learn(self) -> None:
        if self.env and not self.takes_masks and has_masks(self.env):
            raise ZooError(
                f"this env has action masks, which {name_of(type(self))} would ignore; "
                "use maskable_ppo or forest_ppo"
            )

    def _setup_model(self) -> None:
        seen = self.observation_space
        for space in (
            self.action_space,
            *(seen.values() if isinstance(seen, spaces.Dict) else [seen]),
        ):
            if np.any(getattr(space, "start", 0)):  # SB3 would silently count from 0
                raise ZooError(f"{type(self).__name__} does not support {space}: start must be 0")
            is_bits = isinstance(space, spaces.MultiBinary) and space is self.action_space
            if (is_bits or isinstance(space, spaces.MultiDiscrete)) and len(space.shape or ()) > 1:
                raise ZooError(f"{type(self).__name__} does not support {space}: it must be flat")
        if getattr(self, "target_entropy", None) == "auto":  # SAC would ask an env, if it had one
            self.target_entropy = -float(np.prod(self.action_space.shape or ()))
        super()._setup_model()  # type: ignore[safe-super]

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        self.check_can_learn()
        if self.env and self.takes_masks and not has_masks(self.env):
            kwargs.setdefault("use_masking", False)
        stack = self.env and unwrap_vec_wrapper(self.env, VecFrameStack)
        if stack and unwrap_vec_normalize(stack):
            # A replay buffer would take raw single frames from it, where stacks belong.
            self._vec_normalize_env = None
        with suppress(StoppedByCallback), threads_for(self.policy, _WEIGHTS_FOR_ONE_THREAD):
            try:
                return super().learn(*args, **kwargs)  # type: ignore[safe-super]
            except ValueError as error:
                if "found invalid values" not in str(error):  # torch's words for a NaN
                    raise
                raise NonFiniteError(
                    f"the policy's outputs are not finite after {self.num_timesteps:,} steps; "
                    "try a lower learning_rate, or normalize: true"
                ) from None
            finally:
                outputs.drop_graphs(self.policy)
        self._callback.on_training_end()
        return self

    def _init_callback(self, callback: Any, progress_bar: bool = False) -> BaseCallback:
        self._callback = _Obeyed([super()._init_callback(callback, progress_bar)])
        self._callback.model = self
        return self._callback

    @classmethod
    def _from_stock_file(
        cls, path: Location, env: GymEnv | None, packages: Collection[str], changes: dict[str, Any]
    ) -> Self:
        """Options that were pickled, such as schedules, go back to their defaults."""
        if env is None:
            raise ZooError("stock SB3 pickled its spaces, so pass the env that it was trained on")
        saved = read_stock_settings(path, packages)
        for name in ("sde_net_arch", "device"):  # SB3 1.x's
            saved["policy_kwargs"].pop(name, None)
        saved["use_rms_prop"] = "optimizer_class" in saved["policy_kwargs"]  # A2C keeps no flag
        if {"n_sampled_goal", "goal_selection_strategy"} & {*saved.get("replay_buffer_kwargs", ())}:
            saved["replay_buffer_class"] = HerReplayBuffer
        names = option_defaults(cls).keys() - {"tensorboard_log", "verbose", "device"}
        options = {name: saved[name] for name in names & saved.keys()}
        layers = " ".join(load_from_zip_file(existing(path), False, device="cpu")[1]["policy"])
        policy = "CnnPolicy" if ".cnn." in layers else "MlpPolicy"
        if isinstance(env.observation_space, spaces.Dict):
            policy = "MultiInputPolicy"
        elif "LinearPolicy" in cls.policy_aliases and "action_net.0.bias" not in layers:
            policy = "LinearPolicy"
        if "lstm_actor" in layers:
            policy = policy.replace("Policy", "LstmPolicy")
        with no_larger_than(path):
            model = cls(policy, env, **options | changes)
        try:
            model._restore_state(saved, path)
        except RuntimeError as error:
            raise ZooError(f"its weights do not fit this env and algorithm: {error}") from error
        check_tensors(model)
        model.num_timesteps = int(saved["num_timesteps"])
        return model

    def _excluded_save_params(self) -> list[str]:
        ours = [
            "options",
            "run_info",
            "saved_normalizer",
            "tensorboard_log",
            "_callback",
            "_stock_space",
        ]
        return [*super()._excluded_save_params(), *ours]

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # When training goes on, ARS passes only the steps that were added.
        self._current_progress_remaining = max(0.0, 1 - num_timesteps / self._total_timesteps)

    def memory_needed(self, total_timesteps: int) -> float:
        buffer = getattr(self, "rollout_buffer", None)
        return 2 * sum(array.nbytes for array in arrays_of(buffer).values()) if buffer else 0

    def _saved_state(self) -> dict[str, Any]:
        if not parameters_to_vector(self.policy.parameters()).isfinite().all():
            raise NonFiniteError(f"the weights are not finite after {self.num_timesteps:,} steps")
        if (normalizer := self.get_vec_normalize_env()) and normalizer.norm_obs:
            raw = normalizer.venv.observation_space
            self._stock_space = _unnormalized(self.observation_space, raw)
        counters = {name: getattr(self, name) for name in _COUNTERS if hasattr(self, name)}
        return counters | {"stock_space": self._stock_space}

    def _other_members(self) -> bytes:
        stock, twin = io.BytesIO(), object.__new__(type(self))
        vars(twin).update(vars(self), observation_space=self._stock_space or self.observation_space)
        BaseAlgorithm.save(twin, stock)
        return stock.getvalue()

    def _restore_state(self, state: dict[str, Any], path: Location) -> None:
        _, parameters, variables = load_from_zip_file(existing(path), False, device=self.device)
        weights: Any = parameters["policy"]
        for name in self.policy.state_dict().keys() - weights.keys():
            # Before 1.7, SB3 stored a shared extractor under one name only.
            if (shared := re.sub(r"^(pi|vf)_features", "features", name)) in weights:
                weights[name] = weights[shared]
        optimizer: Any = parameters.get("policy.optimizer")
        if optimizer:
            # Before 2.4, DQN's optimiser also listed the target network's weights.
            group = optimizer["param_groups"][0]
            n_own = len(self.policy.optimizer.param_groups[0]["params"])
            if len(group["params"]) == 2 * n_own:
                del group["params"][n_own:]
        self.set_parameters(parameters, device=self.device)
        self._stock_space = state.get("stock_space")
        for name in self._get_torch_save_params()[1]:
            if variables and variables[name] is not None:
                recursive_setattr(self, f"{name}.data", variables[name].data)
        vars(self).update({name: float(state[name]) for name in _COUNTERS if name in state})
        if hasattr(self, "weights"):  # ARS searches from this copy, and would start again from 0
            self.weights = parameters_to_vector(self.policy.parameters()).detach()


def _unnormalized(space: Any, raw: Any) -> Any:
    """`raw`, repeated as often as `space` stacks its frames."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _unnormalized(space[key], raw[key])) for key in space])
    if not isinstance(raw, spaces.Box) or not raw.shape or raw.shape[:-1] != space.shape[:-1]:
        return space
    n_frames = space.shape[-1] // raw.shape[-1]
    return spaces.Box(
        raw.low.repeat(n_frames, -1), raw.high.repeat(n_frames, -1), dtype=raw.dtype.type
    )


@cache
def adopt(algorithm: Any) -> Any:
    """`algorithm` itself if it is ours, or else a subclass of it that saves as ours do."""
    if issubclass(algorithm, SavedSafely):
        return algorithm
    late = [LateBuffer] if issubclass(algorithm, OffPolicyAlgorithm) else []
    members = {
        "__init__": checked_options(algorithm.__init__),
        "__doc__": algorithm.__doc__,
        "_original": algorithm,
        "takes_masks": "action_masks" in inspect.signature(algorithm.predict).parameters,
    }
    return type(algorithm.__name__, (*late, _StockFile, algorithm), members)


def _blank(algorithm: Any) -> Any:
    return object.__new__(adopt(algorithm))
