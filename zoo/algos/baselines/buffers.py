"""An off-policy baseline's replay buffer: made when first needed, and saved without pickle."""

import warnings
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer

from zoo.errors import ZooError

_NOT_YET = object()


class LateBuffer:
    """Mixed into SB3's `OffPolicyAlgorithm`. A model that only plays never allocates its buffer."""

    _buffer: Any = None

    @property
    def replay_buffer(self: Any) -> Any:
        if self._buffer is None and hasattr(self, "policy"):
            self._buffer = self._new_buffer()
        return self._buffer

    @replay_buffer.setter
    def replay_buffer(self, buffer: Any) -> None:
        self._buffer = buffer

    def _setup_model(self) -> None:
        self._buffer = _NOT_YET  # SB3 makes one only in place of None
        super()._setup_model()  # type: ignore[misc]
        self._buffer = None

    def _new_buffer(self: Any) -> Any:
        kwargs = {"optimize_memory_usage": self.optimize_memory_usage} | self.replay_buffer_kwargs
        if self.optimize_memory_usage:  # SB3 cannot do both
            kwargs.setdefault("handle_timeout_termination", False)
        if issubclass(self.replay_buffer_class, HerReplayBuffer):
            if not (self.env and self.env.has_attr("compute_reward")):
                raise ZooError("HerReplayBuffer needs a goal env, which has `compute_reward`")
            kwargs["env"] = self.env
        spaces = (self.observation_space, self.action_space)
        return self.replay_buffer_class(
            self.buffer_size, *spaces, device=self.device, n_envs=self.n_envs, **kwargs
        )

    def set_env(self: Any, *args: Any, **kwargs: Any) -> None:
        super().set_env(*args, **kwargs)  # type: ignore[misc]
        if isinstance(self._buffer, HerReplayBuffer) and self._buffer.env is None:
            self._buffer.env = self.env

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_buffer"]  # type: ignore[misc]

    def get_memory(self) -> dict[str, Any]:
        buffer = self.replay_buffer
        length = buffer.size() + 1  # with `optimize_memory_usage` a successor lies one further
        arrays = {name: array[:length] for name, array in arrays_of(buffer).items()}
        memory = {"arrays": arrays, "pos": buffer.pos, "full": buffer.full}
        if isinstance(buffer, HerReplayBuffer):
            memory["episode_starts"] = buffer._current_ep_start
            if buffer.copy_info_dict:
                memory["infos"] = _as_columns(buffer.infos[: buffer.size()].ravel())
        return memory

    def set_memory(self, memory: dict[str, Any]) -> None:
        buffer = self.replay_buffer
        for name, array in arrays_of(buffer).items():
            saved = memory["arrays"][name]
            fits = len(saved) == len(array) if memory["full"] else len(saved) <= len(array)
            if not fits or saved.shape[1:] != array.shape[1:]:
                raise ZooError("its replay buffer was filled with other settings")
            array[: len(saved)] = saved
        buffer.pos, buffer.full = int(memory["pos"]), bool(memory["full"])
        if isinstance(buffer, HerReplayBuffer):
            buffer._current_ep_start[:] = memory["episode_starts"]
            for key, rows, values in memory.get("infos", ()):
                for row, value in zip(rows, values, strict=True):
                    buffer.infos.flat[row][key] = value
            with warnings.catch_warnings(action="ignore"):  # the envs begin new episodes
                buffer.truncate_last_trajectory()

    def memory_needed(self: Any, total_timesteps: int) -> float:
        buffer = self.replay_buffer
        filled = min(1, total_timesteps / (buffer.buffer_size * self.n_envs))
        return float(filled * sum(array.nbytes for array in arrays_of(buffer).values()))


def arrays_of(buffer: Any) -> dict[str, np.ndarray]:
    """Those that have a row of numbers per step."""
    arrays = {}
    for name, value in vars(buffer).items():
        for key, part in value.items() if isinstance(value, dict) else [("", value)]:
            if isinstance(part, np.ndarray) and part.ndim > 1 and part.dtype != object:
                arrays[f"{name} {key}"] = part
    return arrays


def _as_columns(infos: np.ndarray) -> list[Any]:
    """Each key that holds numbers or text, the rows that have it, and its values there."""
    columns = []
    for key in sorted(
        {key for info in infos for key in info} - {"episode", "terminal_observation"}
    ):
        rows = np.flatnonzero([key in info for info in infos])
        if (values := np.array([infos[row][key] for row in rows])).dtype != object:
            columns.append([key, rows, values])
    return columns
